/* Dispatch, the merge and the sinks, with this file standing in for the worker and for a
 * sink. The stand-in keeps every packet whose number is a multiple of three. */
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "check.h"
#include "datapath/datapath.h"

#define RX_RINGS 3
#define MANY_RX_RINGS 18 /* which make some slices too long for one load */
#define PACKETS_PER_RX_RING 30000
#define PATIENCE_NS (10 * SECOND)

struct rig {
    struct datapath datapath;
    struct rx_queue rx_queues[MANY_RX_RINGS];
    struct worker_instance instance;
    struct ruleset ruleset;
    struct account rule;
    struct sink_entry sink_entry;
    struct doorbell doorbell;
    struct sink sink;
    uint8_t *arena;
    uint64_t start_ns;
    struct worker_instance *serving; /* the one that the stand-in works for */
    uint64_t served;
    uint32_t last_of_rx_ring[MANY_RX_RINGS];
    uint64_t last_ns[RX_RINGS]; /* for each of the sink's queues */
    atomic_uint disorders;
    atomic_uint damaged;
    atomic_uint staged;
    atomic_int frames; /* that are staged, and neither sent nor discarded */
};

static void transmit(struct rig *rig, unsigned queue, const struct packet *packet)
{
    size_t rx_ring = (size_t)(packet->data - rig->arena) / MIB;
    rig->disorders += packet->time_ns < rig->last_ns[queue] ||
                      packet->wire_length <= rig->last_of_rx_ring[rx_ring] ||
                      queue != rx_ring % rig->sink.queue_count;
    rig->damaged += !is_intact(packet) || packet->wire_length % 3;
    rig->last_ns[queue] = packet->time_ns;
    rig->last_of_rx_ring[rx_ring] = packet->wire_length;
    rig->sink.sent++;
}

static size_t offer(struct sink *sink, const struct packet *packets,
                    const struct packet_metadata *metadata, size_t count)
{
    for (size_t i = 0; i < count; i++)
        transmit(CONTAINER_OF(sink, struct rig, sink), metadata[i].queue % sink->queue_count,
                 &packets[i]);
    return count;
}

static bool push(struct sink *sink, bool now)
{
    (void)sink;
    (void)now;
    return false;
}

/* It now and then refuses. A frame is the packet's description, which knows its rig. */
struct frame {
    struct packet packet;
    struct rig *rig;
};

static bool stage(struct sink *sink, const struct packet *packets, size_t count, void *frames[])
{
    struct rig *rig = CONTAINER_OF(sink, struct rig, sink);
    if (packets->wire_length % 10 == 1)
        return false;
    for (size_t i = 0; i < count; i++)
        *(struct frame *)(frames[i] = must(malloc(sizeof(struct frame)))) =
            (struct frame){packets[i], rig};
    rig->frames += (int)count;
    return true;
}

static void discard(void *frames[], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        ((struct frame *)frames[i])->rig->frames--;
        free(frames[i]);
    }
}

static void send_staged(struct sink *sink, unsigned queue, void *frames[], size_t count,
                        bool may_wait)
{
    struct rig *rig = CONTAINER_OF(sink, struct rig, sink);
    (void)may_wait;
    for (size_t i = 0; i < count; i++)
        transmit(rig, queue, frames[i]);
    rig->staged += (unsigned)count;
    discard(frames, count);
}

static const struct staging_ops staging = {stage, discard, send_staged};
static const struct sink_ops staging_sink = {offer, push, NULL, &staging};

static void init_instance(struct rig *rig, struct worker_instance *instance)
{
    instance->ruleset = &rig->ruleset;
    instance->capacity = (struct capacity){.depth = 4, .batch_bytes = 256 * KIB};
    instance->results_bytes = 64 * KIB;
    instance->worker_ring.data = memset(must(aligned_alloc(4 * KIB, 2 * MIB)), 0, 2 * MIB);
}

static int set_up(void **state)
{
    static const struct sink_ops ops = {offer, push, NULL, NULL};
    struct rig *rig = *state = allocate(sizeof *rig);
    rig->arena = allocate(MANY_RX_RINGS * MIB);
    rig->sink.ops = &ops;
    rig->sink.queue_count = 1;
    rig->sink_entry.sink = &rig->sink;
    rig->ruleset = (struct ruleset){.program = allocate(sizeof(struct program)),
                                    .timeout_ns = 60 * SECOND,
                                    .rule_count = 1,
                                    .routes = {{.kernel = NO_KERNEL, .account = &rig->rule}},
                                    .sink_count = 1,
                                    .entries = {&rig->sink_entry}};
    route_add(&rig->ruleset.routes[0], 0);
    init_instance(rig, &rig->instance);
    rig->serving = &rig->instance;
    for (unsigned i = 0; i < MANY_RX_RINGS; i++) {
        rig->rx_queues[i].number = i;
        rig->rx_queues[i].rx_ring = rx_ring_new(&(struct rx_ring_settings){
            rig->arena, i * MIB, MIB, 0, 1, MS, true, &packer_plain, &rig->doorbell, i});
    }
    rig->start_ns = clock_now();
    struct datapath *datapath = &rig->datapath;
    datapath_init(datapath, rig->rx_queues, RX_RINGS, &rig->instance, &rig->doorbell);
    datapath->merge.patience_ns = PATIENCE_NS;
    datapath->main_fd = datapath->supervisor_fd = eventfd(0, 0);
    return 0;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    for (unsigned i = 0; i < MANY_RX_RINGS; i++)
        rx_ring_free(rig->rx_queues[i].rx_ring);
    close(rig->datapath.main_fd);
    free(rig->instance.worker_ring.data);
    free(rig->ruleset.program);
    free(rig->arena);
    free(rig);
    return 0;
}

static void judge_batch(struct rig *rig, uint64_t number)
{
    struct worker_ring *worker_ring = worker_instance_worker_ring(rig->serving);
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
            uint64_t rules = packet % 1000 ? 1 : bits_below(rig->ruleset.rule_count);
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
    uint64_t submitted = counter_get(&worker_instance_worker_ring(rig->serving)->submitted);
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

static enum merge_result step(struct rig *rig, uint64_t after_ns)
{
    dispatch_step(&rig->datapath.dispatch, rig->start_ns + after_ns);
    serve(rig);
    dispatch_step(&rig->datapath.dispatch, rig->start_ns + after_ns);
    return merge_step(&rig->datapath.merge, &rig->datapath.outlets, rig->start_ns + after_ns);
}

static void a_packet_waits_for_every_watermark(void **state)
{
    struct rig *rig = *state;
    put(rig, 0, 3, 5 * MS);
    rx_ring_seal(rig->rx_queues[0].rx_ring);
    rx_ring_end(rig->rx_queues[2].rx_ring);
    assert_int_equal(step(rig, 6 * MS), MERGE_HOLDING);
    put(rig, 1, 6, 4 * MS);
    rx_ring_tick(rig->rx_queues[1].rx_ring, rig->start_ns + 4500 * US, rig->start_ns + 4500 * US);
    assert_int_equal(step(rig, 6 * MS), MERGE_HOLDING);
    assert_int_equal(rig->sink.sent, 0);
    rx_ring_tick(rig->rx_queues[1].rx_ring, rig->start_ns + 7 * MS, rig->start_ns + 7 * MS);
    assert_int_equal(step(rig, 7 * MS), MERGE_IDLE);
    assert_int_equal(rig->sink.sent, 2);
    assert_int_equal(rig->disorders, 0);
    assert_int_equal(rig->datapath.counters.late, 0);
}

static void a_stalled_queue_is_passed_and_its_packets_count_as_late(void **state)
{
    struct rig *rig = *state;
    put(rig, 0, 3, 5 * MS);
    rx_ring_end(rig->rx_queues[0].rx_ring);
    assert_int_equal(step(rig, PATIENCE_NS), MERGE_HOLDING);
    assert_int_equal(step(rig, PATIENCE_NS + 5 * MS), MERGE_IDLE);
    assert_int_equal(rig->sink.sent, 1);
    put(rig, 1, 6, 2 * MS);
    rx_ring_end(rig->rx_queues[1].rx_ring);
    rx_ring_end(rig->rx_queues[2].rx_ring);
    assert_int_equal(step(rig, PATIENCE_NS + 6 * MS), MERGE_ENDED);
    assert_int_equal(rig->sink.sent, 2);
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
    uint8_t *results = worker_instance_worker_ring(rig->serving)->results;
    struct verdict *second = (struct verdict *)(results + RESULTS_VERDICTS) + 1;
    struct verdict wrong[] = {{1, 2, 0}, {1, 0, 0}, {2, 1, 0}};
    assert_int_equal(results_check(&rig->instance, &rig->rx_queues[0].jobs[0].batch), FAULT_NONE);
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        *second = wrong[i];
        assert_int_equal(results_check(&rig->instance, &rig->rx_queues[0].jobs[0].batch),
                         FAULT_NONSENSE);
    }
    step(rig, 0);
    assert_int_equal(rig->instance.fault, FAULT_NONSENSE);
    assert_int_equal(rig->datapath.counters.unjudged[DROP_FILTER_FAULT], 0);
    dispatch_abandon(&rig->datapath.dispatch, DROP_FILTER_FAULT);
    step(rig, 0);
    assert_int_equal(rig->datapath.counters.unjudged[DROP_FILTER_FAULT], 2);
    assert_int_equal(rig->sink.sent, 0);
}

static void only_time_that_dispatch_saw_pass_counts_towards_the_timeout(void **state)
{
    struct rig *rig = *state;
    struct dispatch *dispatch = &rig->datapath.dispatch;
    rig->ruleset.timeout_ns = SECOND;
    put(rig, 0, 3, MS);
    rx_ring_end(rig->rx_queues[0].rx_ring);
    dispatch_step(dispatch, SECOND);
    dispatch_step(dispatch, 100 * SECOND);
    assert_int_equal(rig->instance.fault, FAULT_NONE);
    for (uint64_t look = 1; look <= 10; look++)
        dispatch_step(dispatch, 100 * SECOND + look * 100 * MS);
    assert_int_equal(rig->instance.fault, FAULT_TIMEOUT);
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

/* Replaces the worker instance as the supervisor would; with `fault`, leaving its batches unjudged.
 */
static void replace_instance(struct rig *rig, bool fault)
{
    struct worker_instance *next = allocate(sizeof *next);
    struct dispatch *dispatch = &rig->datapath.dispatch;
    init_instance(rig, next);
    next->next_retiring = rig->serving;
    if (fault)
        worker_instance_fail(rig->serving, FAULT_WORKER_GONE);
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
    rig->datapath.merge.patience_ns = UINT64_MAX;
    assert_int_equal(datapath_start(&rig->datapath, &error), 0);
    for (unsigned i = 0; i < RX_RINGS; i++) {
        producers[i] = (struct producer){.rig = rig, .rx_ring = i};
        assert_int_equal(thread_start(&producers[i].thread, "put", produce, &producers[i], &error),
                         0);
    }
    unsigned replaced = 0;
    while (!rig->datapath.ended) {
        struct doorbell *work = &worker_instance_worker_ring(rig->serving)->work;
        uint32_t ticket = doorbell_ticket(work);
        if (rig->served > 8)
            replace_instance(rig, replaced++ % 2);
        else
            serve(rig);
        doorbell_wait(work, ticket, 0, MS);
    }
    thread_join(&rig->datapath.thread);
    for (unsigned i = 0; i < RX_RINGS; i++)
        thread_join(&producers[i].thread);
    for (struct worker_instance *earlier; (earlier = rig->serving->next_retiring);
         rig->serving = earlier) {
        free(rig->serving->worker_ring.data);
        free(rig->serving);
    }
    assert_true(replaced >= 2);
    assert_int_equal(rig->sink.sent, RX_RINGS * PACKETS_PER_RX_RING / 3);
    assert_int_equal(rig->datapath.counters.kept, RX_RINGS * PACKETS_PER_RX_RING / 3);
    assert_int_equal(rig->datapath.counters.filtered, RX_RINGS * PACKETS_PER_RX_RING / 3 * 2);
    assert_int_equal(rig->disorders, 0);
    assert_int_equal(rig->damaged, 0);
}

/* The second rule raises events, so its packets cannot be staged. */
static void check_convoy(struct rig *rig, unsigned rx_ring_count, unsigned queue_count)
{
    struct datapath *datapath = &rig->datapath;
    struct account telling = {0};
    struct thread_pool thread_pool = {0};
    struct error error;
    assert_int_equal(thread_pool_start(&thread_pool, "helper", 3, &error), 0);
    datapath_init(datapath, rig->rx_queues, rx_ring_count, &rig->instance, &rig->doorbell);
    datapath->bursts.convoy.thread_pool = &thread_pool;
    rig->sink.ops = &staging_sink;
    rig->sink.queue_count = queue_count;
    rig->ruleset.named_count = 1;
    rig->ruleset.rule_count = 2;
    rig->ruleset.routes[1] =
        (struct route){.kernel = NO_KERNEL, .event = true, .account = &telling};
    unsigned short seed[3] = {5};
    uint64_t after_ns = 0;
    enum merge_result result = MERGE_IDLE;
    for (uint32_t number = 1; result != MERGE_ENDED; number++) {
        if (number <= RX_RINGS * PACKETS_PER_RX_RING)
            put(rig, number / 7 % rx_ring_count, number, after_ns += random_below(seed, 50));
        for (unsigned i = 0; number == RX_RINGS * PACKETS_PER_RX_RING && i < rx_ring_count; i++)
            rx_ring_end(rig->rx_queues[i].rx_ring);
        for (unsigned turn = 0; number % 9000 == 0 && turn < 20; turn++) {
            for (; dispatch_step(&datapath->dispatch, rig->start_ns); serve(rig))
                continue;
            result =
                bursts_step(&datapath->bursts, &datapath->merge, &datapath->outlets, rig->start_ns);
        }
    }
    thread_pool_stop(&thread_pool);
    uint64_t kept = RX_RINGS * PACKETS_PER_RX_RING / 3;
    assert_in_range(rig->staged, kept / 4, kept - 1);
    assert_int_equal(rig->sink.sent, kept);
    assert_int_equal(rig->sink.addressed, kept);
    assert_int_equal(datapath->counters.kept, kept);
    assert_int_equal(datapath->counters.filtered, 2 * kept);
    assert_int_equal(rig->rule.counters.counts[RULE_PACKETS], kept);
    assert_int_equal(telling.counters.counts[RULE_PACKETS], kept / 1000);
    assert_int_equal(rig->disorders + rig->damaged + datapath->counters.late + rig->frames, 0);
}

static void a_convoy_keeps_the_merges_order(void **state)
{
    check_convoy(*state, RX_RINGS, 1);
}

static void a_convoy_keeps_the_order_on_each_transmit_queue(void **state)
{
    check_convoy(*state, MANY_RX_RINGS, 2);
}

static void a_rule_whose_queues_are_too_many_has_no_gates(void **state)
{
    struct ruleset *ruleset = &((struct rig *)*state)->ruleset;
    struct sink port = {&staging_sink, .queue_count = 7};
    struct sink_entry *outlets = allocate(5 * sizeof *outlets);
    struct gates gates;
    ruleset->rule_count = 6;
    for (unsigned i = 0; i < ruleset->rule_count; i++) {
        ruleset->routes[i] = (struct route){NO_KERNEL, .sinks = 1u << i % 5};
        ruleset->entries[i % 5] = &outlets[i % 5];
        outlets[i % 5].sink = &port;
    }
    gates_arrange(&gates, ruleset);
    assert_int_equal(gates.rules, 0x2f);
    assert_int_equal(gates_for(&gates, 0x28, 9), 1 << 2 | 1 << 23);
    assert_int_equal(gates_for(&gates, 0x18, 9), 0);
    free(outlets);
}

#define WITH_RIG(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_RIG(a_packet_waits_for_every_watermark),
        WITH_RIG(a_stalled_queue_is_passed_and_its_packets_count_as_late),
        WITH_RIG(results_that_make_no_sense_are_a_fault),
        WITH_RIG(only_time_that_dispatch_saw_pass_counts_towards_the_timeout),
        WITH_RIG(a_convoy_keeps_the_merges_order),
        WITH_RIG(a_convoy_keeps_the_order_on_each_transmit_queue),
        WITH_RIG(a_rule_whose_queues_are_too_many_has_no_gates),
        WITH_RIG(racing_queues_come_out_in_time_order_across_reloads_and_faults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
