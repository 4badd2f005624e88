/* What a run says as it starts. */
#include "base/log.h"
#include "block/link.h"
#include "config/run_policy.h"
#include "pipeline/parts.h"

/* Besides a frame's own bytes: its checksum, its preamble and the gap. */
#define WIRE_OVERHEAD_BYTES 24
#define FULL_FRAME_BYTES 1514
#define LEAST_FRAME_BYTES 60
#define USUAL_MBPS 10000

static double seconds_held(const struct history_ring *history, uint64_t mbps, uint32_t frame_bytes)
{
    double frames = (double)history->size_bytes / held_bytes_for(frame_bytes);
    return frames * (frame_bytes + WIRE_OVERHEAD_BYTES) * 8 / ((double)mbps * 1e6);
}

static void announce_history(struct pipeline *pipeline, const struct policy *policy)
{
    uint64_t mbps = 0;
    bool is_known = true;
    for (unsigned i = 0; i < pipeline->inputs.count; i++) {
        unsigned number = pipeline->inputs.list[i].port;
        if (!(policy->flows.held_ports >> number & 1))
            continue;
        unsigned own_mbps = port_line_rate(pipeline->inputs.ports[number]);
        is_known &= own_mbps != 0;
        mbps += own_mbps;
    }
    is_known &= mbps != 0;
    mbps = is_known ? mbps : USUAL_MBPS;
    log_info("the history buffer holds %.3g s of full frames, or %.3g s of the smallest, at %s%g "
             "Gbit/s%s",
             seconds_held(policy->memory.history, mbps, FULL_FRAME_BYTES),
             seconds_held(policy->memory.history, mbps, LEAST_FRAME_BYTES),
             is_known ? "the line rate of " : "", (double)mbps / 1000,
             is_known ? "" : "; the line rate is not known");
}

void pipeline_announce(struct pipeline *pipeline)
{
    const struct standing *standing = &pipeline->supervisor.standing;
    pipeline_lock(pipeline);
    log_info("back end: %s (%s%s%s)", backend_names[standing->machine.backend], standing->device,
             *standing->no_gpu ? "; no GPU, because " : "", standing->no_gpu);
    const struct policy *policy = &standing->ruleset->policy;
    if (policy->flows.replaying && !run_policy_of(pipeline->settings).uses_packet_time)
        announce_history(pipeline, policy);
    pipeline_unlock(pipeline);
    for (unsigned i = 0; i < pipeline->inputs.count; i++) {
        const struct input *input = &pipeline->inputs.list[i];
        unsigned queues = input->source->queue_count;
        if (pipeline->inputs.reader)
            log_info("reading from %s, link type %s", input->name, link_name(&input->source->link));
        else
            log_info("listening on %s, link type %s, %u queue%s", input->name,
                     link_name(&input->source->link), queues, queues == 1 ? "" : "s");
    }
}
