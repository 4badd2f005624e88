#include "flow/burst.h"

uint32_t run_count_until(const struct run *run, uint64_t time_ns)
{
    if (!run->count || run->last_ns <= time_ns)
        return run->count;
    const struct span *span = run->spans;
    while (span + 1 < run->spans + run->span_count && span[1].first_ns <= time_ns)
        span++;
    uint32_t low = span->first;
    for (uint32_t high = span->first_ns <= time_ns ? span->end : low; low < high;) {
        uint32_t middle = (low + high) / 2;
        __builtin_prefetch(&span->times[(low + middle) / 2]);
        __builtin_prefetch(&span->times[(middle + high) / 2]);
        if (span_time(span, middle) <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return span->before + low - span->first;
}

uint32_t span_first_verdict(const struct span *span, uint32_t index)
{
    uint32_t low = 0;
    for (uint32_t high = index ? span->verdict_count : 0; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (READ_ONCE(span->verdicts[middle].index) < index)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint32_t span_ask_kernel(const struct span *span, uint32_t index, uint64_t rules, unsigned rule,
                         struct packet *edited)
{
    const struct flow_rule *asked = &span->plan->rules[rule];
    if (!(rules >> asked->kernel_bit & 1) || span->batch->skipped >> asked->kernel & 1)
        return 0;
    struct kernel_places places = results_kernel(span->shape, span->batch, asked->kernel);
    const struct kernel_verdict *answer =
        (const struct kernel_verdict *)(span->results + places.answers) + span->first_packet +
        index;
    if (edited) {
        uint32_t size = READ_ONCE(answer->size);
        *edited = span_packet(span, index);
        edited->size = MIN(size, edited->size);
        if (span->shape->rewriting >> asked->kernel & 1)
            edited->data =
                span->results + places.edited + span->block_offset + span->infos[index].offset;
    }
    return READ_ONCE(answer->send_to) & asked->granted;
}

/* A file has one run. */
static void move_file_clock(struct burst *burst)
{
    const struct run *run = burst->runs;
    uint32_t skipped = run->taken - MIN(run->taken, FILE_CLOCK_STAMPS);
    burst->stamp_count += skipped;
    for (const struct span *span = run->spans;
         span < run->spans + run->span_count && span->before < run->taken; span++)
        for (uint32_t index = span->first + skipped - MIN(skipped, span->before);
             index < run_taken_end(run, span); index++)
            burst->stamps[burst->stamp_count++ % FILE_CLOCK_STAMPS] = span_time(span, index);
    struct stamp_range range = {0};
    while (range.count < MIN(burst->stamp_count, FILE_CLOCK_STAMPS))
        stamp_range_add(&range, burst->stamps[range.count]);
    file_clock_move(&burst->file_clock, range);
    burst->clock_ns = burst->file_clock.elapsed_ns;
}

uint64_t burst_take(struct burst *burst)
{
    uint64_t first_ns = UINT64_MAX;
    burst->packet_count = 0;
    for (struct run *run = burst->runs; run < burst->runs + burst->run_count; run++) {
        run->taken = run_count_until(run, burst->horizon_ns);
        burst->packet_count += run->taken;
        first_ns = run->count ? MIN(first_ns, run->spans->first_ns) : first_ns;
        for (struct span *span = run->spans; span < run->spans + run->span_count; span++)
            span->number = (uint16_t)(span - burst->spans);
    }
    first_ns = burst_time(burst, burst->clock_ns, first_ns);
    if (!burst->own_time)
        return first_ns;
    first_ns = burst->stamp_count ? burst->clock_ns : first_ns;
    move_file_clock(burst);
    return MIN(first_ns, burst->clock_ns);
}
