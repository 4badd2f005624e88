#include "datapath/rx_queue.h"

#include "base/clock.h"
#include "flow/history.h"

#define SAMPLED_VERDICTS 16

static const uint8_t *results_of(const struct worker_instance *instance, const struct batch *batch)
{
    return worker_instance_worker_ring(instance)->results + batch->results_offset;
}

static const struct verdict *verdicts_of(const struct worker_instance *instance,
                                         const struct batch *batch, uint32_t block, uint32_t *count)
{
    const uint8_t *results = results_of(instance, batch);
    *count = READ_ONCE(((const uint32_t *)(results + RESULTS_COUNTS))[block]);
    return (const struct verdict *)(results + RESULTS_VERDICTS) + batch->blocks[block].first_packet;
}

static struct kernel_report report_of(const struct worker_instance *instance,
                                      const struct batch *batch, unsigned kernel, uint32_t block)
{
    size_t place = results_kernel(&worker_instance_program(instance)->shape, batch, kernel).reports;
    return ((const struct kernel_report *)(results_of(instance, batch) + place))[block];
}

static bool headers_are_whole(const struct worker_instance *instance, const struct batch *batch)
{
    uint32_t events = 0;
    for (uint64_t kernels = program_kernels(worker_instance_program(instance)) & ~batch->skipped;
         kernels;) {
        unsigned kernel = take_lowest_bit(&kernels);
        for (uint32_t block = 0; block < batch->block_count; block++)
            events |= report_of(instance, batch, kernel, block).events;
    }
    return !(events & REPORT_DAMAGED);
}

/* Where no user's code runs, a block's first few verdicts stand for all. */
static bool verdicts_are_sound(const struct worker_instance *instance, const struct batch *batch)
{
    uint64_t rules =
        bits_below(instance->ruleset->rule_count) | instance->ruleset->flows.verdict_bits;
    uint32_t most =
        worker_instance_program(instance)->shape.kernel_count ? BLOCK_PACKETS : SAMPLED_VERDICTS;
    uint32_t count;
    for (uint32_t block = 0; block < batch->block_count; block++) {
        const struct verdict *verdicts = verdicts_of(instance, batch, block, &count);
        for (uint32_t i = 0; i < MIN(count, SAMPLED_VERDICTS); i += CACHE_LINE / sizeof *verdicts)
            __builtin_prefetch(&verdicts[i]);
    }
    for (uint32_t block = 0; block < batch->block_count; block++) {
        const struct verdict *verdicts = verdicts_of(instance, batch, block, &count);
        uint32_t packets = batch_packets_in(batch, block);
        if (count > packets)
            return false;
        for (uint32_t i = 0; i < MIN(count, most); i++)
            if (verdicts[i].index >= packets || (i && verdicts[i].index <= verdicts[i - 1].index) ||
                (verdicts[i].rules & ~rules))
                return false;
    }
    return true;
}

enum fault results_check(const struct worker_instance *instance, const struct batch *batch)
{
    if (!verdicts_are_sound(instance, batch))
        return FAULT_NONSENSE;
    return headers_are_whole(instance, batch) ? FAULT_NONE : FAULT_SCRIBBLE;
}

static void take_reports(struct rx_queue *rx_queue, const struct block *block,
                         const struct event_rate *event_rate)
{
    if (rx_queue->is_reported)
        return;
    rx_queue->is_reported = true;
    const struct job *job = rx_queue_job(rx_queue);
    const struct ruleset *ruleset = job->instance->ruleset;
    const struct program *program = ruleset->program;
    for (uint64_t kernels = program_kernels(program) & ~job->batch.skipped; kernels;) {
        unsigned kernel = take_lowest_bit(&kernels);
        const struct route *route = &ruleset->routes[program_kernel(program, kernel)->owner];
        struct account *rule = route->account;
        struct kernel_report report =
            report_of(job->instance, &job->batch, kernel, rx_queue->block_in_job);
        struct incident incident = {EVENT_BUFFER,
                                    ruleset,
                                    route,
                                    rx_queue->rx_ring->settings.port,
                                    block->link_type,
                                    block->first_ns + block->wall_offset,
                                    .number = report.assert_line};
        if (report.events & OPEN_NET_BUFFER_EVENT) {
            counter_add(&rule->counters.counts[RULE_BUFFER_EVENTS], 1);
            event_raise(event_rate, &incident);
        }
        if (report.events & OPEN_NET_BUFFER_ASSERT_FAILURE) {
            counter_set(&rule->counters.assert_line, report.assert_line);
            counter_add(&rule->counters.counts[RULE_ASSERT_FAILURES], 1);
            incident.type = EVENT_ASSERT;
            event_raise(event_rate, &incident);
        }
    }
}

/* The block has left every cache, so the reads for all of its kept packets are started together. */
static void read_block(struct rx_queue *rx_queue, const struct job *job, const struct block *block)
{
    const uint8_t *base = (const uint8_t *)rx_ring_header(rx_queue->rx_ring, block);
    const struct gpucap_info *infos = (const struct gpucap_info *)(base + block->info_offset);
    const uint64_t *times = (const uint64_t *)(infos + block->packet_count);
    uint32_t count;
    const struct verdict *verdicts =
        verdicts_of(job->instance, &job->batch, rx_queue->block_in_job, &count);
    uint64_t rules = bits_below(job->instance->ruleset->rule_count);
    count = MIN(count, block->packet_count);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t index = READ_ONCE(verdicts[i].index);
        rx_queue->kept[i].index = MIN(index, block->packet_count - 1);
        rx_queue->kept[i].rules = READ_ONCE(verdicts[i].rules) & rules;
        __builtin_prefetch(&infos[rx_queue->kept[i].index]);
        __builtin_prefetch(&times[rx_queue->kept[i].index]);
    }
    for (struct kept *kept = rx_queue->kept; kept < rx_queue->kept + count; kept++) {
        struct gpucap_info info = infos[kept->index];
        kept->packet =
            (struct packet){base + info.offset, info.size, info.wire_length, times[kept->index]};
        kept->interface = info.send_to;
        __builtin_prefetch(kept->packet.data);
    }
    rx_queue->reading = true;
    rx_queue->unsent = block->packet_count - rx_queue->passed;
    rx_queue->count = count;
    for (rx_queue->next = 0;
         rx_queue->next < count && rx_queue->kept[rx_queue->next].index < rx_queue->passed;)
        rx_queue->next++;
}

static void finish_block(struct rx_queue *rx_queue)
{
    const struct job *job = rx_queue_job(rx_queue);
    rx_queue->reading = rx_queue->is_reported = false;
    rx_queue->passed = 0;
    rx_queue->blocks_finished++;
    if (++rx_queue->block_in_job == job->batch.block_count) {
        rx_queue->block_in_job = 0;
        rx_queue->jobs_finished++;
        if (job->instance) {
            job->instance->results[rx_queue->number].freed = job->results_end;
            job->instance->unfinished_jobs--;
        }
    }
}

static void drop_given_up(struct rx_queue *rx_queue, struct counters *counters)
{
    while (rx_queue->jobs_finished < rx_queue->jobs_judged && !rx_queue_job(rx_queue)->instance) {
        counter_add(&counters->unjudged[rx_queue_job(rx_queue)->cause],
                    rx_ring_block(rx_queue->rx_ring, rx_queue->blocks_finished)->packet_count);
        finish_block(rx_queue);
    }
}

/* From the block of that number on. */
static enum rx_queue_state look_ahead(const struct rx_queue *rx_queue, uint64_t number,
                                      uint64_t *earliest_ns)
{
    /* In this order: a block that is sealed meanwhile is then either seen or above the watermark.
     */
    const struct rx_ring *rx_ring = rx_queue->rx_ring;
    bool ended = rx_ring->ended;
    uint64_t watermark_ns = counter_get(&rx_ring->watermark_ns);
    if (number < counter_get(&rx_ring->sealed)) {
        *earliest_ns = rx_ring_block(rx_ring, number)->first_ns;
        return RX_QUEUE_JUDGING;
    }
    *earliest_ns = ended ? UINT64_MAX : watermark_ns;
    return ended ? RX_QUEUE_ENDED : RX_QUEUE_QUIET;
}

enum rx_queue_state rx_queue_advance(struct rx_queue *rx_queue, struct counters *counters,
                                     const struct event_rate *event_rate, uint64_t *earliest_ns)
{
    while (rx_queue->jobs_finished < rx_queue->jobs_judged) {
        const struct job *job = rx_queue_job(rx_queue);
        const struct block *block = rx_ring_block(rx_queue->rx_ring, rx_queue->blocks_finished);
        if (!job->instance) {
            drop_given_up(rx_queue, counters);
            continue;
        }
        if (!rx_queue->reading) {
            read_block(rx_queue, job, block);
            take_reports(rx_queue, block, event_rate);
        }
        if (rx_queue->next < rx_queue->count) {
            *earliest_ns = rx_queue->kept[rx_queue->next].packet.time_ns - block->wall_offset;
            return RX_QUEUE_READY;
        }
        counter_add(&counters->filtered, rx_queue->unsent);
        finish_block(rx_queue);
    }
    return look_ahead(rx_queue, rx_queue->blocks_finished, earliest_ns);
}

static struct block_view view_of(const struct rx_queue *rx_queue, const struct job *job,
                                 uint32_t block_in_job, const struct block *block)
{
    const struct results_shape *shape = &worker_instance_program(job->instance)->shape;
    struct flow_places places = results_flows(shape, &job->batch);
    struct block_view view = {
        .plan = &job->instance->ruleset->flows,
        .shape = shape,
        .batch = &job->batch,
        .results = results_of(job->instance, &job->batch),
        .first_packet = job->batch.blocks[block_in_job].first_packet,
        .block_offset = job->batch.blocks[block_in_job].offset,
        .block = (const uint8_t *)rx_ring_header(rx_queue->rx_ring, block),
        .clock_offset = block->wall_offset,
        .first_ns = block->first_ns,
        .end = block->packet_count,
        .port = rx_queue->rx_ring->settings.port,
        .link_type = block->link_type,
    };
    view.verdicts = verdicts_of(job->instance, &job->batch, block_in_job, &view.verdict_count);
    view.verdict_count = MIN(view.verdict_count, block->packet_count);
    view.infos = (const struct gpucap_info *)(view.block + block->info_offset);
    view.times = (const uint64_t *)(view.infos + block->packet_count);
    if (shape->flow_request.wants) {
        view.flow_hashes =
            (const uint32_t *)(view.results + places.flow_hashes) + view.first_packet;
        view.metadata =
            (const struct flow_metadata *)(view.results + places.metadata) + view.first_packet;
    }
    if (shape->flow_request.split_rules)
        view.expressed = (const uint64_t *)(view.results + places.expressed) + view.first_packet;
    return view;
}

/* It has a kept packet left, or rx_queue_advance would have finished the block. */
static void stop_reading(struct rx_queue *rx_queue, struct counters *counters)
{
    rx_queue->passed = rx_queue->kept[rx_queue->next].index;
    uint32_t left = rx_ring_block(rx_queue->rx_ring, rx_queue->blocks_finished)->packet_count -
                    rx_queue->passed;
    counter_add(&counters->filtered, rx_queue->unsent - MIN(left, rx_queue->unsent));
    rx_queue->reading = false;
}

/* Shortens a view to what takes no more than `room` in the history, and returns what it takes. */
static size_t fit_history(struct block_view *view, const struct block *block, size_t room)
{
    size_t most = (block->size_bytes + (size_t)block->packet_count * 2 * held_bytes_for(0)) *
                  (1 + (size_t)__builtin_popcountll(view_held_edits(view)));
    if (most <= RUN_BYTES)
        return most;
    size_t taken = 0;
    for (uint32_t index = view->first; index < view->end; index++) {
        taken += view_held_bytes(view, view->infos[index].size);
        if (taken > room)
            view->end = index;
    }
    return view->end == view->first ? taken : MIN(taken, room);
}

enum rx_queue_state rx_queue_offer(struct rx_queue *rx_queue, struct counters *counters,
                                   uint32_t most, struct run *run, struct origin origins[],
                                   uint64_t *earliest_ns)
{
    if (rx_queue->reading)
        stop_reading(rx_queue, counters);
    drop_given_up(rx_queue, counters);
    uint64_t number = rx_queue->blocks_finished;
    uint32_t block_in_job = rx_queue->block_in_job;
    size_t held_bytes = 0;
    run->view_count = run->count = 0;
    for (uint64_t job_number = rx_queue->jobs_finished; job_number < rx_queue->jobs_judged;
         number++) {
        const struct job *job = &rx_queue->jobs[job_number % RX_QUEUE_JOBS];
        const struct block *block = rx_ring_block(rx_queue->rx_ring, number);
        if (!job->instance || run->count == most || run->view_count == RUN_VIEWS)
            break;
        struct block_view *view = &run->views[run->view_count];
        *view = view_of(rx_queue, job, block_in_job, block);
        if (!run->view_count && (view->first = rx_queue->passed))
            view->first_ns = view->times[view->first] - view->clock_offset;
        if ((held_bytes += fit_history(view, block, RUN_BYTES - held_bytes)) > RUN_BYTES)
            break;
        origins[run->view_count++] = (struct origin){job, block_in_job, block->link_type};
        view->before = run->count;
        view->end = MIN(view->end, view->first + most - run->count);
        run->count += view->end - view->first;
        if (view->end < block->packet_count) {
            *earliest_ns = view->times[view->end] - view->clock_offset;
            return RX_QUEUE_READY;
        }
        if (++block_in_job == job->batch.block_count) {
            block_in_job = 0;
            job_number++;
        }
    }
    return look_ahead(rx_queue, number, earliest_ns);
}

void rx_queue_pass(struct rx_queue *rx_queue, uint32_t count, const struct event_rate *event_rate)
{
    while (count) {
        const struct block *block = rx_ring_block(rx_queue->rx_ring, rx_queue->blocks_finished);
        uint32_t step = MIN(count, block->packet_count - rx_queue->passed);
        take_reports(rx_queue, block, event_rate);
        count -= step;
        if ((rx_queue->passed += step) == block->packet_count)
            finish_block(rx_queue);
    }
}

struct answer origin_answer(const struct origin *origin, const struct kept *kept, unsigned kernel,
                            struct packet *packet)
{
    const struct job *job = origin->job;
    const struct program *program = worker_instance_program(job->instance);
    const uint8_t *results = results_of(job->instance, &job->batch);
    struct kernel_places places = results_kernel(&program->shape, &job->batch, kernel);
    const struct kernel_verdict *answer =
        (const struct kernel_verdict *)(results + places.answers) +
        job->batch.blocks[origin->block_in_job].first_packet + kept->index;
    uint32_t size = READ_ONCE(answer->size);
    *packet = kept->packet;
    packet->size = MIN(size, packet->size);
    if (program_kernel_rewrites(program, kernel))
        packet->data =
            results + places.edited +
            (packet->data - (job->rx_queue->rx_ring->settings.arena + job->batch.arena_offset));
    struct record_shape shape = program->shape.records[kernel];
    uint32_t emitted = shape.most ? READ_ONCE(answer->emitted) : 0;
    uint32_t first = READ_ONCE(answer->first_record);
    uint32_t count = MIN(emitted, shape.most);
    first = MIN(first, job->batch.packet_count * shape.most - count);
    return (struct answer){READ_ONCE(answer->send_to), count, emitted - count, shape.size_bytes,
                           results + places.records + (size_t)first * shape.size_bytes};
}

void rx_queue_release(struct rx_queue *rx_queue)
{
    for (; rx_queue->jobs_released < rx_queue->jobs_finished; rx_queue->jobs_released++) {
        struct job *job = &rx_queue->jobs[rx_queue->jobs_released % RX_QUEUE_JOBS];
        if (!rx_queue->observer || !job->instance)
            continue;
        job->journey.ended_ns[STAGE_MERGE] = clock_now();
        rx_queue->observer->see(rx_queue->observer, &job->journey, job->batch.packet_count);
    }
    if (rx_queue->blocks_finished != counter_get(&rx_queue->rx_ring->released))
        rx_ring_release(rx_queue->rx_ring, rx_queue->blocks_finished);
}
