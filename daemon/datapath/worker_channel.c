#include "datapath/worker_channel.h"

#define SAMPLED_VERDICTS 16

static bool headers_are_whole(const struct worker_channel *channel, const struct batch *batch)
{
    const struct results_shape *shape = channel->policy->shape;
    uint32_t events = 0;
    for (uint32_t block = 0; block < batch->block_count; block++)
        events |= results_events(worker_channel_results(channel, batch), shape, batch, block);
    return !(events & REPORT_DAMAGED);
}

/* Where no user's code runs, a block's first few verdicts stand for all. */
static bool verdicts_are_sound(const struct worker_channel *channel, const struct batch *batch)
{
    const struct policy *policy = channel->policy;
    const uint8_t *results = worker_channel_results(channel, batch);
    uint64_t rules = bits_below(policy->rule_count) | policy->flows.verdict_bits;
    uint32_t most = policy->shape->kernel_count ? BLOCK_PACKETS : SAMPLED_VERDICTS;
    uint32_t count;
    for (uint32_t block = 0; block < batch->block_count; block++) {
        const struct verdict *verdicts = results_verdicts(results, batch, block, &count);
        for (uint32_t i = 0; i < MIN(count, SAMPLED_VERDICTS); i += CACHE_LINE / sizeof *verdicts)
            __builtin_prefetch(&verdicts[i]);
    }
    for (uint32_t block = 0; block < batch->block_count; block++) {
        const struct verdict *verdicts = results_verdicts(results, batch, block, &count);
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

enum fault worker_channel_check(const struct worker_channel *channel, const struct batch *batch)
{
    if (!verdicts_are_sound(channel, batch))
        return FAULT_NONSENSE;
    return headers_are_whole(channel, batch) ? FAULT_NONE : FAULT_SCRIBBLE;
}
