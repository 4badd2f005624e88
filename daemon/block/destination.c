#include "block/destination.h"

#include <pthread.h>

static pthread_mutex_t error_lock = PTHREAD_MUTEX_INITIALIZER;

const char *const loss_names[LOSS_COUNT] = {
    [LOSS_QUEUE_FULL] = "queue_full",   [LOSS_DISK_FULL] = "disk_full",
    [LOSS_WRITE_ERROR] = "write_error", [LOSS_TOO_LONG] = "too_long",
    [LOSS_TOO_SHORT] = "too_short",     [LOSS_LINK_DOWN] = "link_down",
    [LOSS_SHUTDOWN] = "shutdown",
};

void destination_lose(struct destination *destination, enum loss cause, uint64_t count)
{
    atomic_fetch_add_explicit(&destination->lost[cause], count, memory_order_release);
}

struct destination_counts destination_count(const struct destination *destination)
{
    /* Outcomes first: a packet is addressed before it has one, so `queued` cannot go negative. */
    struct destination_counts counts = {.sent = counter_get(&destination->sent)};
    uint64_t settled = counts.sent;
    for (int cause = 0; cause < LOSS_COUNT; cause++) {
        counts.lost[cause] = counter_get(&destination->lost[cause]);
        settled += counts.lost[cause];
    }
    counts.queued = counter_get(&destination->addressed) - settled;
    counts.deleted_unprocessed = counter_get(&destination->deleted_unprocessed);
    return counts;
}

void destination_counts_add(struct destination_counts *total, struct destination_counts more)
{
    total->sent += more.sent;
    total->queued += more.queued;
    total->deleted_unprocessed += more.deleted_unprocessed;
    for (int cause = 0; cause < LOSS_COUNT; cause++)
        total->lost[cause] += more.lost[cause];
}

uint64_t destination_counts_lost(struct destination_counts counts)
{
    uint64_t lost = 0;
    for (int cause = 0; cause < LOSS_COUNT; cause++)
        lost += counts.lost[cause];
    return lost;
}

static void note(struct destination *destination, const struct error *error, bool lasts)
{
    pthread_mutex_lock(&error_lock);
    if (!destination->failed) {
        destination->error = *error;
        destination->failed = lasts;
        counter_add(&destination->failures, 1);
    }
    pthread_mutex_unlock(&error_lock);
}

void destination_fail(struct destination *destination, const struct error *error)
{
    note(destination, error, true);
}

void destination_complain(struct destination *destination, const struct error *error)
{
    note(destination, error, false);
}

struct error destination_error(const struct destination *destination)
{
    pthread_mutex_lock(&error_lock);
    struct error error = destination->error;
    pthread_mutex_unlock(&error_lock);
    return error;
}
