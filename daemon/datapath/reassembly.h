/* Puts a reassembler before a sink that strips, from the first fragment that it gets. Fragments
 * must be taken in order, so a batch that has any is staged only in its turn. Those that wait count
 * as queued, and those that have been joined as sent. */
#pragma once

#include "datapath/backpressure.h"

/* In place of sink_stage and sink_commit. The second may fill, so the thread must have filled its
 * earlier batches if reassembly_is_needed. */
void reassembly_stage(struct sink *sink, struct sink_batch *batch,
                      const struct sink_packets *packets, bool has_fragments);
bool reassembly_commit(struct sink *sink, struct sink_batch *batch,
                       const struct backpressure *backpressure);

static inline bool reassembly_is_needed(const struct sink *sink, bool has_fragments)
{
    return has_fragments || sink->reassembly;
}

/* Between the queue's turns, or in one. Whether packets that count as committed still wait for room
 * in it. */
bool reassembly_is_behind(const struct sink *sink, unsigned queue);

/* Datapath thread, between bursts, and before a policy is retired. Sends what has waited for too
 * long, and all that waits for a sink that `newest` does not have. That may be NULL. Returns
 * whether it should be called again soon. */
bool reassembly_tend(const struct backpressure *backpressure, const struct policy *newest);
