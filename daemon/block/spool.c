#include "block/spool.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "base/mirror.h"
#include "base/thread_pool.h"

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
            const uint8_t *records = spool_at(spool, drained);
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

void spool_commit(struct spool *spool, struct sink_batch *batch)
{
    uint32_t start = batch->committed ? batch->ends[batch->committed - 1] : 0;
    uint32_t count = batch->given.count;
    if (!spool_has_room(spool, batch->ends[count - 1] - start))
        for (count = batch->committed;
             spool->reserved + batch->ends[count] - start <= spool->room_end;)
            count++;
    batch->place = spool->reserved;
    spool->reserved += (count ? batch->ends[count - 1] : 0) - start;
    batch->committed = count;
}

void spool_publish(struct spool *spool, uint64_t place, size_t size_bytes)
{
    if (!size_bytes)
        return;
    for (unsigned spins = 0; counter_get(&spool->published) != place;)
        thread_pool_pause(&spins);
    counter_set(&spool->published, place + size_bytes);
    if (place + size_bytes >= counter_get(&spool->drained) + spool->settings.batch_bytes)
        doorbell_ring(&spool->doorbell);
}

void spool_flush(struct spool *spool)
{
    uint64_t published = counter_get(&spool->published);
    if (published == counter_get(&spool->due))
        return;
    counter_set(&spool->due, published);
    doorbell_ring(&spool->doorbell);
}

void spool_nudge(struct spool *spool)
{
    spool->nudged = true;
    doorbell_ring(&spool->doorbell);
}

void spool_begin_close(struct spool *spool)
{
    spool->closing_ns = spool->closing ? spool->closing_ns : clock_now();
    spool->closing = true;
    doorbell_ring(&spool->doorbell);
}

bool spool_close(struct spool *spool)
{
    spool_begin_close(spool);
    uint64_t waited_ns = MIN(clock_now() - spool->closing_ns, SECOND - 50 * MS);
    if (!thread_interrupt_and_join(&spool->thread, SECOND - waited_ns))
        return false;
    mirror_unmap(spool->ring, spool->settings.size_bytes);
    spool->ring = NULL;
    return true;
}
