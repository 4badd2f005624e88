#include "block/sink.h"

#include <pthread.h>

static pthread_mutex_t error_lock = PTHREAD_MUTEX_INITIALIZER;

void sink_stage(struct sink *sink, struct sink_batch *batch, const struct sink_packets *packets)
{
    batch->given = *packets;
    batch->committed = batch->staged = batch->filled = batch->stripe = 0;
    batch->place = 0;
    batch->is_unstaged = false;
    sink->ops->stage(sink, batch);
}

bool sink_commit(struct sink *sink, struct sink_batch *batch)
{
    uint32_t before = batch->committed;
    sink->ops->commit(sink, batch);
    if (batch->committed != before)
        sink->queues[batch->given.queue].stalled_ns = 0;
    return batch->committed == batch->given.count;
}

void sink_fill(struct sink *sink, struct sink_batch *batch)
{
    if (sink->ops->fill && batch->filled < batch->committed)
        sink->ops->fill(sink, batch);
    batch->filled = batch->committed;
}

void sink_discard(const struct sink *sink, struct sink_batch *batch)
{
    if (sink->ops->discard && batch->committed < batch->given.count && !batch->is_unstaged)
        sink->ops->discard(batch);
}

uint32_t sink_offer(struct sink *sink, const struct sink_packets *packets)
{
    struct sink_batch batch;
    sink_stage(sink, &batch, packets);
    sink_commit(sink, &batch);
    sink_fill(sink, &batch);
    sink_discard(sink, &batch);
    return batch.committed;
}

void sink_lose(struct sink *sink, enum loss cause, uint64_t count)
{
    atomic_fetch_add_explicit(&sink->lost[cause], count, memory_order_release);
}

struct sink_counts sink_count(const struct sink *sink)
{
    /* Outcomes first: a packet is addressed before it has one, so `queued` cannot go negative. */
    struct sink_counts counts = {.sent = counter_get(&sink->sent) + counter_get(&sink->joined)};
    uint64_t settled = counts.sent;
    for (int cause = 0; cause < LOSS_COUNT; cause++) {
        counts.lost[cause] = counter_get(&sink->lost[cause]);
        settled += counts.lost[cause];
    }
    counts.queued = counter_get(&sink->addressed) - settled;
    counts.deleted_unprocessed = counter_get(&sink->deleted_unprocessed);
    for (int kind = 0; kind < UPLOAD_COUNT_KINDS; kind++)
        counts.uploads[kind] = counter_get(&sink->uploads[kind]);
    return counts;
}

static void note(struct sink *sink, const struct error *error, bool lasts)
{
    pthread_mutex_lock(&error_lock);
    if (!sink->failed) {
        sink->error = *error;
        sink->failed = lasts;
        counter_add(&sink->failures, 1);
    }
    pthread_mutex_unlock(&error_lock);
}

void sink_fail(struct sink *sink, const struct error *error)
{
    note(sink, error, true);
}

void sink_complain(struct sink *sink, const struct error *error)
{
    note(sink, error, false);
}

struct error sink_error(const struct sink *sink)
{
    pthread_mutex_lock(&error_lock);
    struct error error = sink->error;
    pthread_mutex_unlock(&error_lock);
    return error;
}
