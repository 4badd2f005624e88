/* The datapath, with this file standing in for the worker and for the sinks. The stand-in keeps
 * every packet whose number is a multiple of three. */
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "check.h"
#include "datapath/datapath.h"

#define RX_RINGS 3
#define MANY_RX_RINGS 18 /* which make some slices too long for one batch */
#define PACKETS_PER_RX_RING 30000
#define PACKETS (RX_RINGS * PACKETS_PER_RX_RING)
#define STALL_TIMEOUT_NS (10 * SECOND)

/* It stages a copy of each packet's description, and takes only so many packets at a time. */
struct fake_sink {
    struct sink sink;
    const uint8_t *arena;
    uint32_t multiple; /* of which each packet's number must be */
    uint32_t most;
    uint32_t last_of_rx_ring[MANY_RX_RINGS];
    uint64_t last_ns[MAX_TRANSMIT_QUEUES];
    atomic_uint disorders;
    atomic_uint damaged;
};

struct rig {
    struct datapath datapath;
    struct rx_queue rx_queues[MANY_RX_RINGS];
    struct worker_channel channel;
    struct policy policy;
    struct results_shape shape;
    struct rule_counters rule;
    struct doorbell doorbell;
    struct fake_sink fake;
    uint8_t *arena;
    uint64_t start_ns;
    struct worker_channel *serving; /* the one that the stand-in works for */
    uint64_t served;
    bool rests_helpers;
};

static atomic_int staged_frames; /* that are neither sent nor discarded */

static void stage(struct sink *sink, struct sink_batch *batch)
{
    (void)sink;
    for (uint32_t i = 0; i < batch->given.count; i++)
        *(struct packet *)(batch->frames[i] = allocate(sizeof(struct packet))) =
            batch->given.packets[i];
    staged_frames += (int)batch->given.count;
}

static void free_frame(struct packet *frame)
{
    free(frame);
    staged_frames--;
}

static void commit(struct sink *sink, struct sink_batch *batch)
{
    struct fake_sink *fake = CONTAINER_OF(sink, struct fake_sink, sink);
    unsigned queue = batch->given.queue;
    for (uint32_t end = MIN(batch->given.count, batch->committed + fake->most);
         batch->committed < end;) {
        struct packet *packet = batch->frames[batch->committed++];
        size_t rx_ring = (size_t)(packet->data - fake->arena) / MIB;
        fake->disorders += packet->time_ns < fake->last_ns[queue] ||
                           packet->wire_length <= fake->last_of_rx_ring[rx_ring] ||
                           queue != rx_ring % sink->queue_count;
        fake->damaged += !is_intact(packet) || packet->wire_length % fake->multiple;
        fake->last_ns[queue] = packet->time_ns;
        fake->last_of_rx_ring[rx_ring] = packet->wire_length;
        sink->sent++;
        free_frame(packet);
    }
}

static void discard(struct sink_batch *batch)
{
    for (uint32_t i = batch->committed; i < batch->given.count; i++)
        free_frame(batch->frames[i]);
}

static bool push(struct sink *sink, bool now)
{
    (void)sink;
    (void)now;
    return false;
}

static void init_sink(const struct rig *rig, struct fake_sink *fake, uint32_t multiple)
{
    static const struct sink_ops ops = {stage, commit, .discard = discard, .push = push};
    fake->sink.ops = &ops;
    fake->sink.queue_count = 1;
    fake->arena = rig->arena;
    fake->multiple = multiple;
    fake->most = SINK_BATCH_PACKETS;
}

static void add_rule(struct policy *policy, struct rule_counters *counters, struct sink *sink)
{
    policy->routes[policy->rule_count] = (struct route){NO_KERNEL, .counters = counters};
    policy->sinks[policy->sink_count] = sink;
    policy_add_route(policy, policy->rule_count++, policy->sink_count++);
    policy->named_count = policy->sink_count;
}

static void init_channel(struct rig *rig, struct worker_channel *channel)
{
    channel->policy = &rig->policy;
    channel->depth = 4;
    channel->batch_bytes = 256 * KIB;
    channel->results_bytes = 64 * KIB;
    channel->timeout_ns = 60 * SECOND;
    channel->ring = memset(must(aligned_alloc(4 * KIB, 2 * MIB)), 0, 2 * MIB);
}

static int set_up(void **state)
{
    struct rig *rig = *state = allocate(sizeof *rig);
    rig->arena = allocate(MANY_RX_RINGS * MIB);
    init_sink(rig, &rig->fake, 3);
    rig->policy.shape = &rig->shape;
    rig->policy.plain_rules = 1;
    add_rule(&rig->policy, &rig->rule, &rig->fake.sink);
    init_channel(rig, &rig->channel);
    rig->serving = &rig->channel;
    for (unsigned i = 0; i < MANY_RX_RINGS; i++) {
        rig->rx_queues[i].number = i;
        rig->rx_queues[i].rx_ring = rx_ring_new(&(struct rx_ring_settings){
            rig->arena, i * MIB, MIB, 0, 1, MS, true, &packer_plain, &rig->doorbell, i});
    }
    rig->start_ns = clock_now();
    struct datapath *datapath = &rig->datapath;
    datapath->main_fd = datapath->supervisor_fd = eventfd(0, 0);
    datapath_init(datapath, rig->rx_queues, RX_RINGS, &rig->channel, &rig->doorbell);
    datapath->gather.stall_timeout_ns = STALL_TIMEOUT_NS;
    return 0;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    for (unsigned i = 0; i < MANY_RX_RINGS; i++)
        rx_ring_free(rig->rx_queues[i].rx_ring);
    close(rig->datapath.main_fd);
    free(rig->channel.ring);
    free(rig->arena);
    free(rig);
    return 0;
}

static void judge_batch(struct rig *rig, uint64_t number)
{
    struct worker_ring *worker_ring = rig->serving->ring;
    struct worker_ring_slot *slot = &worker_ring->slots[number % WORKER_RING_SLOTS];
    uint8_t *results = worker_ring->results + slot->batch.results_offset;
    for (uint32_t b = 0; b < slot->batch.block_count; b++) {
        struct batch_block place = slot->batch.blocks[b];
        const struct gpucap_header *header =
            (const struct gpucap_header *)(rig->arena + slot->batch.arena_offset + place.offset);
        struct verdict *verdicts = (struct verdict *)(results + RESULTS_VERDICTS);
        uint32_t count = 0;
        for (uint32_t i = 0; i < header->packet_count; i++) {
            uint32_t packet = block_infos(header)[i].wire_length;
            uint64_t rules = packet % 1000 ? 1 : bits_below(rig->policy.rule_count);
            if (packet % 3 == 0)
                verdicts[place.first_packet + count++] = (struct verdict){rules, i, 0};
        }
        ((uint32_t *)(results + RESULTS_COUNTS))[b] = count;
    }
    counter_set(&slot->done, number + 1);
    doorbell_ring(&rig->doorbell);
}

/* Newest first, as several streams may finish. */
static void serve(struct rig *rig)
{
    uint64_t submitted = counter_get(&rig->serving->ring->submitted);
    for (uint64_t number = submitted; number > rig->served; number--)
        judge_batch(rig, number - 1);
    rig->served = submitted;
}

static void put(struct rig *rig, unsigned rx_ring_number, uint32_t number, uint64_t after_ns)
{
    uint8_t buffer[300];
    struct rx_ring *rx_ring = rig->rx_queues[rx_ring_number].rx_ring;
    rx_ring_tick(rx_ring, rig->start_ns + after_ns, rig->start_ns + after_ns);
    struct packet packet =
        numbered(buffer, number, 1 + number % 300, rx_ring->wall_offset + rx_ring->now_ns);
    rx_ring_put(rx_ring, &packet, 1);
}

static enum progress step(struct rig *rig, uint64_t after_ns)
{
    enum progress progress;
    do {
        dispatch_step(&rig->datapath.dispatch, rig->start_ns + after_ns);
        serve(rig);
    } while ((progress = datapath_step(&rig->datapath, rig->start_ns + after_ns)) == PROGRESS_MORE);
    return progress;
}

static void a_packet_waits_for_every_watermark(void **state)
{
    struct rig *rig = *state;
    put(rig, 0, 3, 5 * MS);
    rx_ring_seal(rig->rx_queues[0].rx_ring);
    rx_ring_end(rig->rx_queues[2].rx_ring);
    assert_int_equal(step(rig, 6 * MS), PROGRESS_HOLDING);
    put(rig, 1, 6, 4 * MS);
    rx_ring_tick(rig->rx_queues[1].rx_ring, rig->start_ns + 4500 * US, rig->start_ns + 4500 * US);
    assert_int_equal(step(rig, 6 * MS), PROGRESS_HOLDING);
    assert_int_equal(rig->fake.sink.sent, 0);
    rx_ring_tick(rig->rx_queues[1].rx_ring, rig->start_ns + 7 * MS, rig->start_ns + 7 * MS);
    assert_int_equal(step(rig, 7 * MS), PROGRESS_IDLE);
    assert_int_equal(rig->fake.sink.sent, 2);
    assert_int_equal(rig->fake.disorders, 0);
    assert_int_equal(rig->datapath.counters.late, 0);
}

static void a_stalled_queue_is_passed_and_its_packets_count_as_late(void **state)
{
    struct rig *rig = *state;
    put(rig, 0, 3, 5 * MS);
    rx_ring_end(rig->rx_queues[0].rx_ring);
    assert_int_equal(step(rig, STALL_TIMEOUT_NS), PROGRESS_HOLDING);
    assert_int_equal(step(rig, STALL_TIMEOUT_NS + 5 * MS), PROGRESS_IDLE);
    assert_int_equal(rig->fake.sink.sent, 1);
    put(rig, 1, 6, 2 * MS);
    rx_ring_end(rig->rx_queues[1].rx_ring);
    rx_ring_end(rig->rx_queues[2].rx_ring);
    assert_int_equal(step(rig, STALL_TIMEOUT_NS + 6 * MS), PROGRESS_ENDED);
    assert_int_equal(rig->fake.sink.sent, 2);
    assert_int_equal(rig->datapath.counters.late, 1);
}

static void results_that_make_no_sense_are_a_fault(void **state)
{
    struct rig *rig = *state;
    put(rig, 0, 3, MS);
    put(rig, 0, 6, MS);
    rx_ring_end(rig->rx_queues[0].rx_ring);
    dispatch_step(&rig->datapath.dispatch, rig->start_ns);
    serve(rig);
    uint8_t *results = rig->serving->ring->results;
    struct verdict *second = (struct verdict *)(results + RESULTS_VERDICTS) + 1;
    struct verdict wrong[] = {{1, 2, 0}, {1, 0, 0}, {2, 1, 0}};
    assert_int_equal(worker_channel_check(&rig->channel, &rig->rx_queues[0].jobs[0].batch),
                     FAULT_NONE);
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        *second = wrong[i];
        assert_int_equal(worker_channel_check(&rig->channel, &rig->rx_queues[0].jobs[0].batch),
                         FAULT_NONSENSE);
    }
    step(rig, 0);
    assert_int_equal(rig->channel.fault, FAULT_NONSENSE);
    assert_int_equal(rig->datapath.counters.unjudged[DROP_FILTER_FAULT], 0);
    dispatch_abandon(&rig->datapath.dispatch, DROP_FILTER_FAULT);
    step(rig, 0);
    assert_int_equal(rig->datapath.counters.unjudged[DROP_FILTER_FAULT], 2);
    assert_int_equal(rig->fake.sink.sent, 0);
}

static void only_time_that_dispatch_saw_pass_counts_towards_the_timeout(void **state)
{
    struct rig *rig = *state;
    struct dispatch *dispatch = &rig->datapath.dispatch;
    rig->channel.timeout_ns = SECOND;
    put(rig, 0, 3, MS);
    rx_ring_end(rig->rx_queues[0].rx_ring);
    dispatch_step(dispatch, SECOND);
    dispatch_step(dispatch, 100 * SECOND);
    assert_int_equal(rig->channel.fault, FAULT_NONE);
    for (uint64_t look = 1; look <= 10; look++)
        dispatch_step(dispatch, 100 * SECOND + look * 100 * MS);
    assert_int_equal(rig->channel.fault, FAULT_TIMEOUT);
}

struct producer {
    struct rig *rig;
    unsigned rx_ring;
    struct thread thread;
};

static void *produce(void *argument)
{
    struct producer *producer = argument;
    unsigned short seed[3] = {(unsigned short)producer->rx_ring};
    uint64_t after_ns = 0;
    for (uint32_t number = 1; number <= PACKETS_PER_RX_RING; number++) {
        after_ns += random_below(seed, number % 500 ? 4000 : 2000000);
        put(producer->rig, producer->rx_ring, number, after_ns);
    }
    rx_ring_end(producer->rig->rx_queues[producer->rx_ring].rx_ring);
    return NULL;
}

struct later_channel {
    struct worker_channel channel;
    struct worker_channel *earlier;
};

/* Replaces the channel as the supervisor would; with `fault`, leaving its batches unjudged.
 */
static void replace_channel(struct rig *rig, bool fault)
{
    struct later_channel *later = allocate(sizeof *later);
    struct worker_channel *next = &later->channel;
    struct dispatch *dispatch = &rig->datapath.dispatch;
    init_channel(rig, next);
    later->earlier = rig->serving;
    if (fault)
        worker_channel_fail(rig->serving, FAULT_WORKER_GONE);
    dispatch->offered = next;
    doorbell_ring(&rig->doorbell);
    for (; dispatch->offered && !rig->datapath.ended; clock_sleep(10 * US))
        if (!fault)
            serve(rig);
    rig->serving = next;
    rig->served = 0;
}

static void racing_queues_come_out_in_time_order_across_reloads_and_faults(void **state)
{
    struct rig *rig = *state;
    struct producer producers[RX_RINGS];
    struct error error;
    rig->datapath.gather.stall_timeout_ns = UINT64_MAX;
    assert_int_equal(datapath_start(&rig->datapath, &error), 0);
    for (unsigned i = 0; i < RX_RINGS; i++) {
        producers[i] = (struct producer){.rig = rig, .rx_ring = i};
        assert_int_equal(thread_start(&producers[i].thread, "put", produce, &producers[i], &error),
                         0);
    }
    unsigned replaced = 0;
    while (!rig->datapath.ended) {
        struct doorbell *work = &rig->serving->ring->work;
        uint32_t ticket = doorbell_ticket(work);
        if (rig->served > 8)
            replace_channel(rig, replaced++ % 2);
        else
            serve(rig);
        doorbell_wait(work, ticket, 0, MS);
    }
    thread_join(&rig->datapath.thread);
    for (unsigned i = 0; i < RX_RINGS; i++)
        thread_join(&producers[i].thread);
    while (rig->serving != &rig->channel) {
        struct later_channel *later = CONTAINER_OF(rig->serving, struct later_channel, channel);
        rig->serving = later->earlier;
        free(later->channel.ring);
        free(later);
    }
    assert_true(replaced >= 2);
    assert_int_equal(rig->fake.sink.sent, PACKETS / 3);
    assert_int_equal(rig->datapath.counters.kept, PACKETS / 3);
    assert_int_equal(rig->datapath.counters.filtered, PACKETS / 3 * 2);
    assert_int_equal(rig->fake.disorders, 0);
    assert_int_equal(rig->fake.damaged, 0);
}

/* Fills the rx rings before each burst, so that it has many slices. */
static void run_with_helpers(struct rig *rig, unsigned rx_ring_count)
{
    struct datapath *datapath = &rig->datapath;
    struct thread_pool thread_pool = {0};
    struct error error;
    assert_int_equal(thread_pool_start(&thread_pool, "helper", 3, &error), 0);
    datapath_init(datapath, rig->rx_queues, rx_ring_count, &rig->channel, &rig->doorbell);
    datapath->thread_pool = &thread_pool;
    unsigned short seed[3] = {5};
    uint64_t after_ns = 0;
    unsigned most_slices = 0;
    enum progress progress = PROGRESS_IDLE;
    for (uint32_t number = 1; progress != PROGRESS_ENDED; number++) {
        if (number <= PACKETS)
            put(rig, number / 7 % rx_ring_count, number, after_ns += random_below(seed, 50));
        for (unsigned i = 0; number == PACKETS && i < rx_ring_count; i++)
            rx_ring_end(rig->rx_queues[i].rx_ring);
        for (unsigned turn = 0; number % 9000 == 0 && turn < 20; turn++) {
            if (rig->rests_helpers)
                thread_pool_rest(&thread_pool, (number / 9000 + turn) % 4);
            for (; dispatch_step(&datapath->dispatch, rig->start_ns); serve(rig))
                continue;
            progress = datapath_step(datapath, rig->start_ns);
            most_slices = MAX(most_slices, datapath->merge.slice_count);
        }
    }
    thread_pool_stop(&thread_pool);
    assert_true(most_slices > 2);
    assert_int_equal(rig->fake.sink.sent, PACKETS / 3);
    assert_int_equal(rig->fake.sink.addressed, PACKETS / 3);
    assert_int_equal(datapath->counters.kept, PACKETS / 3);
    assert_int_equal(datapath->counters.filtered, PACKETS / 3 * 2);
    assert_int_equal(rig->rule.counts[RULE_PACKETS], PACKETS / 3);
    assert_int_equal(rig->fake.disorders + rig->fake.damaged + datapath->counters.late, 0);
    assert_int_equal(staged_frames, 0);
}

/* The second rule is not plain, and has a sink of its own. A tail client gets what both keep. */
static void check_slices(struct rig *rig, unsigned rx_ring_count, unsigned queue_count)
{
    struct rule_counters rare_rule = {0};
    struct fake_sink rare = {0};
    struct fake_sink tail = {0};
    init_sink(rig, &rare, 3000);
    init_sink(rig, &tail, 3);
    add_rule(&rig->policy, &rare_rule, &rare.sink);
    rig->datapath.tail_clients[2] = &tail.sink;
    rig->fake.sink.queue_count = queue_count;
    run_with_helpers(rig, rx_ring_count);
    assert_int_equal(rare_rule.counts[RULE_PACKETS], PACKETS / 3000);
    assert_int_equal(rare.sink.sent, PACKETS / 3000);
    assert_int_equal(tail.sink.sent, PACKETS / 3);
    assert_int_equal(rare.disorders + rare.damaged + tail.disorders + tail.damaged, 0);
}

static void helpers_keep_the_merges_order(void **state)
{
    check_slices(*state, RX_RINGS, 1);
}

static void helpers_keep_the_order_on_each_transmit_queue(void **state)
{
    check_slices(*state, MANY_RX_RINGS, 2);
}

static void helpers_may_rest_and_come_back(void **state)
{
    struct rig *rig = *state;
    rig->rests_helpers = true;
    check_slices(rig, RX_RINGS, 1);
}

/* Whether a capture is waited for when a packet has waited so long for it, with empty rx rings. */
static bool waits_for_capture(struct rig *rig, uint64_t stalled_ns)
{
    struct backpressure *backpressure = &rig->datapath.slices.backpressure;
    struct sink_packets packets = {
        &(struct packet){.time_ns = clock_now() + clock_wall_offset() - stalled_ns}, .count = 1};
    backpressure->has_helpers = true;
    rig->fake.sink.serial = 1;
    rig->fake.sink.queues->stalled_ns = clock_now() - stalled_ns;
    return backpressure_wait(backpressure, &rig->fake.sink, &packets, 0, &(uint64_t){0});
}

static void a_capture_is_given_time_unless_a_port_would_wait(void **state)
{
    struct rig *rig = *state;
    struct sink port = {0};
    bool has_waited = false;
    for (unsigned attempt = 0; attempt < 10; attempt++)
        has_waited |= waits_for_capture(rig, 2 * MS);
    assert_true(has_waited);
    assert_false(waits_for_capture(rig, 100 * MS));
    rig->policy.sinks[rig->policy.sink_count++] = &port;
    assert_false(waits_for_capture(rig, 2 * MS));
}

static void a_blocking_run_waits_for_a_sink_that_takes_little_at_a_time(void **state)
{
    struct rig *rig = *state;
    rig->fake.most = 100;
    rig->datapath.slices.backpressure.is_blocking = true;
    run_with_helpers(rig, RX_RINGS);
}

static void a_full_sink_loses_only_its_own_packets(void **state)
{
    struct rig *rig = *state;
    struct fake_sink full = {0};
    init_sink(rig, &full, 3);
    full.most = 0;
    rig->policy.sinks[rig->policy.sink_count] = &full.sink;
    policy_add_route(&rig->policy, 0, rig->policy.sink_count++);
    run_with_helpers(rig, RX_RINGS);
    assert_int_equal(full.sink.lost[LOSS_QUEUE_FULL], PACKETS / 3);
    assert_int_equal(sink_count(&full.sink).queued, 0);
}

#define WITH_RIG(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_RIG(a_packet_waits_for_every_watermark),
        WITH_RIG(a_stalled_queue_is_passed_and_its_packets_count_as_late),
        WITH_RIG(results_that_make_no_sense_are_a_fault),
        WITH_RIG(only_time_that_dispatch_saw_pass_counts_towards_the_timeout),
        WITH_RIG(helpers_keep_the_merges_order),
        WITH_RIG(helpers_keep_the_order_on_each_transmit_queue),
        WITH_RIG(helpers_may_rest_and_come_back),
        WITH_RIG(a_capture_is_given_time_unless_a_port_would_wait),
        WITH_RIG(a_blocking_run_waits_for_a_sink_that_takes_little_at_a_time),
        WITH_RIG(a_full_sink_loses_only_its_own_packets),
        WITH_RIG(racing_queues_come_out_in_time_order_across_reloads_and_faults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
