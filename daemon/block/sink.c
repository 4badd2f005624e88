#include "block/sink.h"

#include <pthread.h>

static pthread_mutex_t error_lock = PTHREAD_MUTEX_INITIALIZER;

const char *const loss_names[LOSS_COUNT] = {
    [LOSS_QUEUE_FULL] = "queue_full",   [LOSS_DISK_FULL] = "disk_full",
    [LOSS_WRITE_ERROR] = "write_error", [LOSS_TOO_LONG] = "too_long",
    [LOSS_TOO_SHORT] = "too_short",     [LOSS_LINK_DOWN] = "link_down",
    [LOSS_SHUTDOWN] = "shutdown",
};

void sink_lose(struct sink *sink, enum loss cause, uint64_t count)
{
    atomic_fetch_add_explicit(&sink->lost[cause], count, memory_order_release);
}

struct sink_counts sink_count(const struct sink *sink)
{
    /* Outcomes first: a packet is addressed before it has one, so `queued` cannot go negative. */
    struct sink_counts counts = {.sent = counter_get(&sink->sent)};
    uint64_t settled = counts.sent;
    for (int cause = 0; cause < LOSS_COUNT; cause++) {
        counts.lost[cause] = counter_get(&sink->lost[cause]);
        settled += counts.lost[cause];
    }
    counts.queued = counter_get(&sink->addressed) - settled;
    counts.deleted_unprocessed = counter_get(&sink->deleted_unprocessed);
    return counts;
}

void sink_counts_add(struct sink_counts *total, struct sink_counts more)
{
    total->sent += more.sent;
    total->queued += more.queued;
    total->deleted_unprocessed += more.deleted_unprocessed;
    for (int cause = 0; cause < LOSS_COUNT; cause++)
        total->lost[cause] += more.lost[cause];
}

uint64_t sink_counts_lost(struct sink_counts counts)
{
    uint64_t lost = 0;
    for (int cause = 0; cause < LOSS_COUNT; cause++)
        lost += counts.lost[cause];
    return lost;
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
