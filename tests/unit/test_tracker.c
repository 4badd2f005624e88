/* The flow tracker against a plain model, on made-up results from several queues. */
#include "base/clock.h"
#include "check.h"
#include "flow/device/describe.h"
#include "flow/tracker.h"

#define PACKETS 120000
#define FLOWS 4000
#define QUEUES 3
#define TIMEOUT_NS (30 * MS)
#define WIRE_BYTES 100
#define COUNTING 1u /* the rules, as bits */
#define FOLLOWING 2u

struct made {
    uint32_t flow;
    uint32_t flags;
    uint64_t rules;
    uint64_t time_ns;
};

/* What a queue offers in one burst. */
struct lot {
    uint32_t count;
    uint32_t numbers[BURST_PACKETS];
    uint32_t flow_hashes[BURST_PACKETS];
    uint64_t times[BURST_PACKETS];
    struct flow_metadata metadata[BURST_PACKETS];
    struct verdict verdicts[BURST_PACKETS];
};

struct results {
    uint8_t sent[PACKETS]; /* by which rules */
    counter matches[2];
    counter cut_off[2];
};

struct rig {
    struct made made[PACKETS];
    struct lot lots[QUEUES];
    struct gpucap_info infos[BLOCK_PACKETS];
    struct flow_plan plan;
    struct burst burst;
    struct results got;
    struct results expected;
};

/* A few flows have most of the packets, and the others often time out. */
static int set_up(void **state)
{
    struct rig *rig = *state = allocate(sizeof *rig);
    unsigned short seed[3] = {7};
    for (uint32_t i = 0; i < PACKETS; i++) {
        uint32_t flow = random_below(seed, 1 + random_below(seed, 1 + random_below(seed, FLOWS)));
        uint32_t luck = random_below(seed, 400);
        rig->made[i] = (struct made){flow,
                                     luck == 0   ? METADATA_SYN
                                     : luck == 1 ? METADATA_FIN
                                                 : METADATA_ACK,
                                     (flow % 4 && random_below(seed, 8) ? COUNTING : 0) |
                                         (random_below(seed, 300) ? 0 : FOLLOWING),
                                     SECOND + i * US};
    }
    for (uint32_t i = 0; i < BLOCK_PACKETS; i++)
        rig->infos[i].wire_length = WIRE_BYTES;
    rig->plan = (struct flow_plan){
        .all = 3,
        .verdict_bits = 3,
        .stateful = 3,
        .following = FOLLOWING,
        .cutting = 3,
        .listening = {3},
        .newest_id = 2,
        .timeouts = {TIMEOUT_NS, TIMEOUT_NS, TIMEOUT_NS},
        .rules = {{1, 0, 250, .matches = &rig->got.matches[0], .cut_off = &rig->got.cut_off[0]},
                  {2, 0, 1000, .matches = &rig->got.matches[1], .cut_off = &rig->got.cut_off[1]}},
    };
    return 0;
}

static int tear_down(void **state)
{
    free(*state);
    return 0;
}

/* Only one end speaks, and always with the same sequence number, so no SYN begins a flow anew. */
static void model(struct rig *rig)
{
    struct known {
        uint64_t last_ns;
        uint64_t bytes[2];
        bool is_followed;
    } *flows = allocate(FLOWS * sizeof *flows);
    for (uint32_t i = 0; i < PACKETS; i++) {
        const struct made *made = &rig->made[i];
        struct known *flow = &flows[made->flow];
        bool has_ended = made->time_ns - flow->last_ns >= rig->plan.timeouts.other_ns;
        if (has_ended && !made->rules)
            continue;
        if (has_ended)
            *flow = (struct known){0};
        flow->last_ns = made->time_ns;
        flow->is_followed |= !!(made->rules & FOLLOWING);
        for (uint64_t rules = made->rules | (flow->is_followed ? FOLLOWING : 0); rules;) {
            unsigned rule = take_lowest_bit(&rules);
            bool is_cut = flow->bytes[rule] >= rig->plan.rules[rule].cutoff_bytes;
            flow->bytes[rule] += WIRE_BYTES;
            rig->expected.sent[i] |= !is_cut << rule;
            rig->expected.cut_off[rule] += is_cut;
            rig->expected.matches[rule] += made->rules >> rule & 1;
        }
    }
    free(flows);
}

static void offer_packet(struct rig *rig, unsigned queue, uint32_t number, uint32_t view_packets)
{
    const struct made *made = &rig->made[number];
    struct lot *lot = &rig->lots[queue];
    struct run *run = &rig->burst.runs[queue];
    uint32_t at = lot->count++;
    if (at % view_packets == 0)
        run->views[run->view_count++] = (struct block_view){.plan = &rig->plan,
                                                            .verdicts = lot->verdicts + at,
                                                            .flow_hashes = lot->flow_hashes + at,
                                                            .metadata = lot->metadata + at,
                                                            .infos = rig->infos,
                                                            .times = lot->times + at,
                                                            .first_ns = made->time_ns};
    struct block_view *view = &run->views[run->view_count - 1];
    lot->numbers[at] = number;
    lot->metadata[at] = (struct flow_metadata){{{made->flow}}, .flags = made->flags};
    lot->flow_hashes[at] = flow_hash_of(&lot->metadata[at].key, 1);
    lot->times[at] = run->last_ns = made->time_ns;
    if (made->rules)
        lot->verdicts[at - view->end + view->verdict_count++] =
            (struct verdict){made->rules, view->end, 0};
    view->end++;
}

static void note_picks(struct rig *rig, const struct block_view *view)
{
    const struct lot *lot = &rig->lots[view->number / RUN_VIEWS];
    const uint32_t *numbers = lot->numbers + (view->times - lot->times);
    for (uint32_t i = 0; i < view->verdict_count; i++) {
        const struct verdict *verdict = &view->verdicts[i];
        assert_true(verdict->pick && (!i || verdict->index > verdict[-1].index));
        const struct pick *pick = &view->picks[verdict->pick - 1];
        assert_true(pick->view == view->number && pick->index == verdict->index);
        rig->got.sent[numbers[pick->index]] =
            (uint8_t)((pick->rules | pick->followed) & ~pick->cut);
        for (uint64_t rules = pick->rules; rules;)
            rig->got.matches[take_lowest_bit(&rules)]++;
    }
}

/* A quarter of each burst lies past its horizon, and is offered again. Returns the evictions. */
static uint64_t track(struct rig *rig, struct tracker *tracker, unsigned queues, uint32_t most,
                      bool is_file)
{
    struct burst *burst = &rig->burst;
    struct flow_clock clock = {.uses_packet_time = is_file, .now_ns = UINT64_MAX};
    burst->run_count = queues;
    memset(&rig->got, 0, sizeof rig->got);
    for (uint32_t first = 0; first < PACKETS; first += burst->packet_count) {
        for (size_t queue = 0; queue < queues; queue++) {
            burst->runs[queue] = (struct run){.views = burst->views + queue * RUN_VIEWS};
            rig->lots[queue].count = 0;
        }
        for (uint32_t number = first; number < MIN(first + most, PACKETS); number++)
            offer_packet(rig, number / 5 % queues, number, 1 + most / 50);
        burst->horizon_ns = rig->made[MIN(first + most * 3 / 4, PACKETS - 1)].time_ns;
        burst_trim(burst);
        tracker_run(tracker, burst, &clock, NULL, false);
        for (unsigned i = 0; i < burst->view_count; i++)
            note_picks(rig, burst->taken[i]);
    }
    uint64_t evictions = tracker_count(tracker, FLOWS_EVICTED);
    tracker_free(tracker);
    return evictions;
}

static void any_bursts_queues_and_helpers_give_what_the_model_does(void **state)
{
    struct rig *rig = *state;
    struct error error;
    model(rig);
    assert_in_range(rig->expected.cut_off[1], PACKETS / 100, PACKETS / 2);
    const uint32_t sizes[] = {3, 200, 4000, 20000};
    struct thread_pool thread_pool = {0};
    assert_int_equal(thread_pool_start(&thread_pool, "helper", 3, &error), 0);
    for (unsigned i = 0; i < 2 * COUNT_OF(sizes); i++) {
        struct tracker *tracker = tracker_new(1000000, false, i % 2 ? &thread_pool : NULL, &error);
        assert_int_equal(track(rig, tracker, 1 + i % QUEUES, sizes[i / 2], false), 0);
        assert_memory_equal(&rig->got, &rig->expected, sizeof rig->got);
    }
    thread_pool_stop(&thread_pool);
}

/* The same traffic, a hundred times slower. */
static void a_long_timeout_is_as_exact_as_a_short_one(void **state)
{
    struct rig *rig = *state;
    uint64_t timeout_ns = 100 * TIMEOUT_NS;
    rig->plan.timeouts = (struct flow_timeouts){timeout_ns, timeout_ns, timeout_ns};
    for (uint32_t i = 0; i < PACKETS; i++)
        rig->made[i].time_ns *= 100;
    model(rig);
    track(rig, tracker_new(1000000, false, NULL, &(struct error){0}), QUEUES, 10, false);
    assert_memory_equal(&rig->got, &rig->expected, sizeof rig->got);
}

static void an_exact_table_evicts_the_same_flows_wherever_bursts_end(void **state)
{
    struct rig *rig = *state;
    struct error error;
    for (uint32_t room = 300; room < FLOWS / 2; room += 800) {
        uint64_t evictions = track(rig, tracker_new(room, true, NULL, &error), 1, 1, true);
        assert_true(evictions > 100);
        memcpy(&rig->expected, &rig->got, sizeof rig->got);
        for (uint32_t most = 10; most <= 1000; most *= 10) {
            assert_int_equal(track(rig, tracker_new(room, true, NULL, &error), 1, most, true),
                             evictions);
            assert_memory_equal(&rig->got, &rig->expected, sizeof rig->got);
        }
    }
}

#define WITH_RIG(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_RIG(any_bursts_queues_and_helpers_give_what_the_model_does),
        WITH_RIG(a_long_timeout_is_as_exact_as_a_short_one),
        WITH_RIG(an_exact_table_evicts_the_same_flows_wherever_bursts_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
