#include "datapath/feed.h"

#include "base/clock.h"
#include "flow/history.h"

#define SAMPLED_VERDICTS 16

static const uint8_t *results_of(const struct generation *generation, const struct batch *batch)
{
    return generation_exchange(generation)->results + batch->results_offset;
}

static const struct verdict *verdicts_of(const struct generation *generation,
                                         const struct batch *batch, uint32_t block, uint32_t *count)
{
    const uint8_t *results = results_of(generation, batch);
    *count = READ_ONCE(((const uint32_t *)(results + RESULTS_COUNTS))[block]);
    return (const struct verdict *)(results + RESULTS_VERDICTS) + batch->blocks[block].first_packet;
}

static struct kernel_report report_of(const struct generation *generation,
                                      const struct batch *batch, unsigned kernel, uint32_t block)
{
    size_t place = results_kernel(&generation_program(generation)->shape, batch, kernel).reports;
    return ((const struct kernel_report *)(results_of(generation, batch) + place))[block];
}

static bool headers_are_whole(const struct generation *generation, const struct batch *batch)
{
    uint32_t events = 0;
    for (uint64_t kernels = program_kernels(generation_program(generation)) & ~batch->skipped;
         kernels;) {
        unsigned kernel = take_lowest_bit(&kernels);
        for (uint32_t block = 0; block < batch->block_count; block++)
            events |= report_of(generation, batch, kernel, block).events;
    }
    return !(events & REPORT_DAMAGED);
}

/* Where no user's code runs, a block's first few verdicts stand for all. */
static bool verdicts_are_sound(const struct generation *generation, const struct batch *batch)
{
    uint64_t rules =
        bits_below(generation->ruleset->rule_count) | generation->ruleset->flows.verdict_bits;
    uint32_t most =
        generation_program(generation)->shape.kernel_count ? BLOCK_PACKETS : SAMPLED_VERDICTS;
    uint32_t count;
    for (uint32_t block = 0; block < batch->block_count; block++) {
        const struct verdict *verdicts = verdicts_of(generation, batch, block, &count);
        for (uint32_t i = 0; i < MIN(count, SAMPLED_VERDICTS); i += CACHE_LINE / sizeof *verdicts)
            __builtin_prefetch(&verdicts[i]);
    }
    for (uint32_t block = 0; block < batch->block_count; block++) {
        const struct verdict *verdicts = verdicts_of(generation, batch, block, &count);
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

enum fault results_check(const struct generation *generation, const struct batch *batch)
{
    if (!verdicts_are_sound(generation, batch))
        return FAULT_NONSENSE;
    return headers_are_whole(generation, batch) ? FAULT_NONE : FAULT_SCRIBBLE;
}

static void take_reports(struct feed *feed, const struct block *block, const struct alarm *alarm)
{
    if (feed->is_reported)
        return;
    feed->is_reported = true;
    const struct job *job = feed_job(feed);
    const struct ruleset *ruleset = job->generation->ruleset;
    const struct program *program = ruleset->program;
    for (uint64_t kernels = program_kernels(program) & ~job->batch.skipped; kernels;) {
        unsigned kernel = take_lowest_bit(&kernels);
        const struct route *route = &ruleset->routes[program_kernel(program, kernel)->owner];
        struct account *rule = route->account;
        struct kernel_report report =
            report_of(job->generation, &job->batch, kernel, feed->block_in_job);
        struct incident incident = {EVENT_BUFFER,
                                    ruleset,
                                    route,
                                    feed->lane->settings.port,
                                    block->link_type,
                                    block->first_ns + block->wall_offset,
                                    .number = report.assert_line};
        if (report.events & OPEN_NET_BUFFER_EVENT) {
            counter_add(&rule->counters.counts[RULE_BUFFER_EVENTS], 1);
            alarm_raise(alarm, &incident);
        }
        if (report.events & OPEN_NET_BUFFER_ASSERT_FAILURE) {
            counter_set(&rule->counters.assert_line, report.assert_line);
            counter_add(&rule->counters.counts[RULE_ASSERT_FAILURES], 1);
            incident.type = EVENT_ASSERT;
            alarm_raise(alarm, &incident);
        }
    }
}

/* The block has left every cache, so the reads for all of its kept packets are started together. */
static void read_block(struct feed *feed, const struct job *job, const struct block *block)
{
    const uint8_t *base = (const uint8_t *)lane_header(feed->lane, block);
    const struct gpucap_info *infos = (const struct gpucap_info *)(base + block->info_offset);
    const uint64_t *times = (const uint64_t *)(infos + block->packet_count);
    uint32_t count;
    const struct verdict *verdicts =
        verdicts_of(job->generation, &job->batch, feed->block_in_job, &count);
    uint64_t rules = bits_below(job->generation->ruleset->rule_count);
    count = MIN(count, block->packet_count);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t index = READ_ONCE(verdicts[i].index);
        feed->kept[i].index = MIN(index, block->packet_count - 1);
        feed->kept[i].rules = READ_ONCE(verdicts[i].rules) & rules;
        __builtin_prefetch(&infos[feed->kept[i].index]);
        __builtin_prefetch(&times[feed->kept[i].index]);
    }
    for (struct kept *kept = feed->kept; kept < feed->kept + count; kept++) {
        struct gpucap_info info = infos[kept->index];
        kept->packet =
            (struct packet){base + info.offset, info.size, info.wire_length, times[kept->index]};
        kept->interface = info.send_to;
        __builtin_prefetch(kept->packet.data);
    }
    feed->reading = true;
    feed->unsent = block->packet_count - feed->passed;
    feed->count = count;
    for (feed->next = 0; feed->next < count && feed->kept[feed->next].index < feed->passed;)
        feed->next++;
}

static void finish_block(struct feed *feed)
{
    const struct job *job = feed_job(feed);
    feed->reading = feed->is_reported = false;
    feed->passed = 0;
    feed->blocks_finished++;
    if (++feed->block_in_job == job->batch.block_count) {
        feed->block_in_job = 0;
        feed->jobs_finished++;
        if (job->generation) {
            job->generation->results[feed->number].freed = job->results_end;
            job->generation->unfinished_jobs--;
        }
    }
}

static void drop_given_up(struct feed *feed, struct counters *counters)
{
    while (feed->jobs_finished < feed->jobs_judged && !feed_job(feed)->generation) {
        counter_add(&counters->unjudged[feed_job(feed)->cause],
                    lane_block(feed->lane, feed->blocks_finished)->packet_count);
        finish_block(feed);
    }
}

/* From the block of that number on. */
static enum feed_state look_ahead(const struct feed *feed, uint64_t number, uint64_t *earliest_ns)
{
    /* In this order: a block that is sealed meanwhile is then either seen or above the watermark.
     */
    const struct lane *lane = feed->lane;
    bool ended = lane->ended;
    uint64_t watermark_ns = counter_get(&lane->watermark_ns);
    if (number < counter_get(&lane->sealed)) {
        *earliest_ns = lane_block(lane, number)->first_ns;
        return FEED_JUDGING;
    }
    *earliest_ns = ended ? UINT64_MAX : watermark_ns;
    return ended ? FEED_ENDED : FEED_QUIET;
}

enum feed_state feed_advance(struct feed *feed, struct counters *counters,
                             const struct alarm *alarm, uint64_t *earliest_ns)
{
    while (feed->jobs_finished < feed->jobs_judged) {
        const struct job *job = feed_job(feed);
        const struct block *block = lane_block(feed->lane, feed->blocks_finished);
        if (!job->generation) {
            drop_given_up(feed, counters);
            continue;
        }
        if (!feed->reading) {
            read_block(feed, job, block);
            take_reports(feed, block, alarm);
        }
        if (feed->next < feed->count) {
            *earliest_ns = feed->kept[feed->next].packet.time_ns - block->wall_offset;
            return FEED_READY;
        }
        counter_add(&counters->filtered, feed->unsent);
        finish_block(feed);
    }
    return look_ahead(feed, feed->blocks_finished, earliest_ns);
}

static struct span span_of(const struct feed *feed, const struct job *job, uint32_t block_in_job,
                           const struct block *block)
{
    const struct results_shape *shape = &generation_program(job->generation)->shape;
    struct flow_places places = results_flows(shape, &job->batch);
    struct span span = {
        .plan = &job->generation->ruleset->flows,
        .shape = shape,
        .batch = &job->batch,
        .results = results_of(job->generation, &job->batch),
        .first_packet = job->batch.blocks[block_in_job].first_packet,
        .block_offset = job->batch.blocks[block_in_job].offset,
        .block = (const uint8_t *)lane_header(feed->lane, block),
        .clock_offset = block->wall_offset,
        .first_ns = block->first_ns,
        .end = block->packet_count,
        .port = feed->lane->settings.port,
        .link_type = block->link_type,
    };
    span.verdicts = verdicts_of(job->generation, &job->batch, block_in_job, &span.verdict_count);
    span.verdict_count = MIN(span.verdict_count, block->packet_count);
    span.infos = (const struct gpucap_info *)(span.block + block->info_offset);
    span.times = (const uint64_t *)(span.infos + block->packet_count);
    if (shape->marking.wants) {
        span.tags = (const uint32_t *)(span.results + places.tags) + span.first_packet;
        span.marks = (const struct flow_mark *)(span.results + places.marks) + span.first_packet;
    }
    if (shape->marking.split_rules)
        span.expressed = (const uint64_t *)(span.results + places.expressed) + span.first_packet;
    return span;
}

/* It has a kept packet left, or feed_advance would have finished the block. */
static void stop_reading(struct feed *feed, struct counters *counters)
{
    feed->passed = feed->kept[feed->next].index;
    uint32_t left = lane_block(feed->lane, feed->blocks_finished)->packet_count - feed->passed;
    counter_add(&counters->filtered, feed->unsent - MIN(left, feed->unsent));
    feed->reading = false;
}

/* Shortens a span to what takes no more than `room` in the history, and returns what it takes. */
static size_t fit_history(struct span *span, const struct block *block, size_t room)
{
    size_t most = (block->size_bytes + (size_t)block->packet_count * 2 * held_span(0)) *
                  (1 + (size_t)__builtin_popcountll(span_held_edits(span)));
    if (most <= RUN_BYTES)
        return most;
    size_t taken = 0;
    for (uint32_t index = span->first; index < span->end; index++) {
        taken += span_held_bytes(span, span->infos[index].size);
        if (taken > room)
            span->end = index;
    }
    return span->end == span->first ? taken : MIN(taken, room);
}

enum feed_state feed_offer(struct feed *feed, struct counters *counters, uint32_t most,
                           struct run *run, struct origin origins[], uint64_t *earliest_ns)
{
    if (feed->reading)
        stop_reading(feed, counters);
    drop_given_up(feed, counters);
    uint64_t number = feed->blocks_finished;
    uint32_t block_in_job = feed->block_in_job;
    size_t held_bytes = 0;
    run->span_count = run->count = 0;
    for (uint64_t job_number = feed->jobs_finished; job_number < feed->jobs_judged; number++) {
        const struct job *job = &feed->jobs[job_number % FEED_JOBS];
        const struct block *block = lane_block(feed->lane, number);
        if (!job->generation || run->count == most || run->span_count == RUN_SPANS)
            break;
        struct span *span = &run->spans[run->span_count];
        *span = span_of(feed, job, block_in_job, block);
        if (!run->span_count && (span->first = feed->passed))
            span->first_ns = span->times[span->first] - span->clock_offset;
        if ((held_bytes += fit_history(span, block, RUN_BYTES - held_bytes)) > RUN_BYTES)
            break;
        origins[run->span_count++] = (struct origin){job, block_in_job, block->link_type};
        span->before = run->count;
        span->end = MIN(span->end, span->first + most - run->count);
        run->count += span->end - span->first;
        if (span->end < block->packet_count) {
            *earliest_ns = span->times[span->end] - span->clock_offset;
            return FEED_READY;
        }
        if (++block_in_job == job->batch.block_count) {
            block_in_job = 0;
            job_number++;
        }
    }
    return look_ahead(feed, number, earliest_ns);
}

void feed_pass(struct feed *feed, uint32_t count, const struct alarm *alarm)
{
    while (count) {
        const struct block *block = lane_block(feed->lane, feed->blocks_finished);
        uint32_t step = MIN(count, block->packet_count - feed->passed);
        take_reports(feed, block, alarm);
        count -= step;
        if ((feed->passed += step) == block->packet_count)
            finish_block(feed);
    }
}

struct answer origin_answer(const struct origin *origin, const struct kept *kept, unsigned kernel,
                            struct packet *packet)
{
    const struct job *job = origin->job;
    const struct program *program = generation_program(job->generation);
    const uint8_t *results = results_of(job->generation, &job->batch);
    struct kernel_places places = results_kernel(&program->shape, &job->batch, kernel);
    const struct kernel_verdict *answer =
        (const struct kernel_verdict *)(results + places.answers) +
        job->batch.blocks[origin->block_in_job].first_packet + kept->index;
    uint32_t size = READ_ONCE(answer->size);
    *packet = kept->packet;
    packet->size = MIN(size, packet->size);
    if (program_kernel_rewrites(program, kernel))
        packet->data = results + places.edited +
                       (packet->data - (job->feed->lane->settings.arena + job->batch.arena_offset));
    struct record_shape shape = program->shape.records[kernel];
    uint32_t emitted = shape.most ? READ_ONCE(answer->emitted) : 0;
    uint32_t first = READ_ONCE(answer->first_record);
    uint32_t count = MIN(emitted, shape.most);
    first = MIN(first, job->batch.packet_count * shape.most - count);
    return (struct answer){READ_ONCE(answer->send_to), count, emitted - count, shape.size_bytes,
                           results + places.records + (size_t)first * shape.size_bytes};
}

void feed_release(struct feed *feed)
{
    for (; feed->jobs_released < feed->jobs_finished; feed->jobs_released++) {
        struct job *job = &feed->jobs[feed->jobs_released % FEED_JOBS];
        if (!feed->observer || !job->generation)
            continue;
        job->journey.ended_ns[STAGE_MERGE] = clock_now();
        feed->observer->see(feed->observer, &job->journey, job->batch.packet_count);
    }
    if (feed->blocks_finished != counter_get(&feed->lane->released))
        lane_release(feed->lane, feed->blocks_finished);
}
