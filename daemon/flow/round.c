#include "flow/round.h"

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

uint64_t round_take(struct round *round)
{
    uint64_t first_ns = UINT64_MAX;
    round->packet_count = 0;
    for (struct run *run = round->runs; run < round->runs + round->run_count; run++) {
        run->taken = run_count_until(run, round->horizon_ns);
        round->packet_count += run->taken;
        first_ns = run->count ? MIN(first_ns, run->spans->first_ns) : first_ns;
        for (struct span *span = run->spans; span < run->spans + run->span_count; span++)
            span->number = (uint16_t)(span - round->spans);
    }
    return MAX(first_ns, round->clock_ns);
}
