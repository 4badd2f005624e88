/* Does with judged packets what their rules say: counts them, raises their events, replays their
 * flows' history, and chooses their sinks. */
#pragma once

#include "block/merge.h"
#include "datapath/slice.h"

/* Asks for the memory that a slice will need once it has its turn at the history. */
void actions_prefetch(const struct history_ring *history, struct stretch stretch);

/* Any thread. A packet that is neither kept nor dropped is left for the caller to count. */
void actions_take(struct slice_work *work, struct stretch stretch);

/* Datapath thread, before a burst's slices. Deals with what kernels said of its blocks as wholes.
 */
void actions_take_reports(const struct slice_context *context, const struct burst *burst);
