#include "block/spool.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "base/mirror.h"

#define TOUCH_BYTES (256 * KIB)
#define TOUCH_AHEAD_BYTES (2 * MIB)

static void tend(const struct spool_settings *settings, bool idle)
{
    if (settings->tend)
        settings->tend(settings->context, idle);
}

static void *run(void *argument)
{
    struct spool *spool = argument;
    const struct spool_settings *settings = &spool->settings;
    uint64_t drained = 0;
    uint64_t overdue = 0;
    bool owes_tending = false;
    size_t touched = 0;
    uint64_t look_ns = clock_now() + SPOOL_DELAY_MS * MS;
    for (uint32_t ticket; ticket = doorbell_ticket(&spool->doorbell), !spool->closing;) {
        uint64_t now_ns = clock_now();
        if (!owes_tending && (atomic_exchange(&spool->nudged, false) || now_ns >= look_ns ||
                              counter_get(&spool->due) > overdue)) {
            owes_tending = true;
            overdue = counter_get(&spool->published);
            look_ns = now_ns + SPOOL_DELAY_MS * MS;
        }
        uint64_t backlog = counter_get(&spool->published) - drained;
        if (owes_tending && drained >= overdue) {
            owes_tending = false;
            tend(settings, backlog < settings->batch_bytes);
        } else if (owes_tending || backlog >= settings->batch_bytes) {
            const uint8_t *records = spool->ring + (drained & (settings->size_bytes - 1));
            drained += settings->drain(settings->context, records, backlog);
            counter_set(&spool->drained, drained);
        } else if (touched < MIN(drained + backlog + TOUCH_AHEAD_BYTES, settings->size_bytes)) {
            /* Here in idle moments, which spares the producer the page faults. Only a little ahead
             * of it, so that a new spool does not cost as much as the one that it replaces. */
            size_t piece = MIN(TOUCH_BYTES, settings->size_bytes);
            madvise(spool->ring + touched, piece, MADV_POPULATE_WRITE);
            touched += piece;
        } else {
            doorbell_wait(&spool->doorbell, ticket, 0, look_ns - now_ns);
        }
    }
    tend(settings, true);
    return NULL;
}

int spool_open(struct spool *spool, const struct spool_settings *settings, struct error *error)
{
    *spool = (struct spool){.settings = *settings, .ring = mirror_map(settings->size_bytes, error)};
    return spool->ring ? thread_start(&spool->thread, settings->thread_name, run, spool, error)
                       : -1;
}

void spool_publish(struct spool *spool, bool now)
{
    bool fresh = spool->filled != counter_get(&spool->published);
    bool hurry = now && spool->filled != counter_get(&spool->due);
    if (fresh)
        counter_set(&spool->published, spool->filled);
    if (hurry)
        counter_set(&spool->due, spool->filled);
    if (hurry ||
        (fresh && spool->filled - counter_get(&spool->drained) >= spool->settings.batch_bytes))
        doorbell_ring(&spool->doorbell);
}

void spool_nudge(struct spool *spool)
{
    spool->nudged = true;
    doorbell_ring(&spool->doorbell);
}

bool spool_close(struct spool *spool)
{
    spool->closing = true;
    doorbell_ring(&spool->doorbell);
    if (!thread_interrupt_and_join(&spool->thread, SECOND))
        return false;
    mirror_unmap(spool->ring, spool->settings.size_bytes);
    spool->ring = NULL;
    return true;
}
