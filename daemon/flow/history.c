#include "flow/history.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/no_fork.h"
#include "config/settings.h"

/* A parcel takes this share of the history's time or of its size, whichever comes first. */
#define PARCEL_SHARE 256
/* A packet that starts near the ring's end lies past it, and as much at the start stays unused. */
#define OVERHANG_BYTES held_bytes_for(MAX_PACKET_BYTES)

struct history_ring *history_new(size_t size_bytes, size_t burst_bytes, bool resident,
                                 struct error *error)
{
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    if (size_bytes / page_bytes >= (size_t)sysconf(_SC_PHYS_PAGES)) {
        fail_usage(error, "a history buffer of %zuM is more than this host's memory",
                   size_bytes / MIB);
        return NULL;
    }
    size_t ring_bytes = align_up(size_bytes + burst_bytes, page_bytes);
    uint8_t *ring = no_fork_map(ring_bytes + OVERHANG_BYTES);
    if (!ring) {
        fail_errno(error, "there is no memory for the history buffer");
        return NULL;
    }
    for (size_t at = 0; resident && at < ring_bytes; at += page_bytes)
        ring[at] = 0;
    struct history_ring *history = allocate(sizeof *history);
    history->ring = ring;
    history->ring_bytes = ring_bytes;
    history->size_bytes = size_bytes;
    history->head = history->settled = CACHE_LINE;
    return history;
}

void history_free(struct history_ring *history)
{
    if (history)
        no_fork_unmap(history->ring, history->ring_bytes + OVERHANG_BYTES);
    free(history);
}

static struct parcel *parcel_numbered(struct history_ring *history, uint64_t number)
{
    return &history->parcels[number % PARCELS];
}

static bool last_parcel_takes(struct history_ring *history, struct parcel more)
{
    uint64_t count = history->parcel_end - history->first_parcel;
    if (!count || count == PARCELS)
        return count;
    uint64_t start =
        count > 1 ? parcel_numbered(history, history->parcel_end - 2)->end : history->settled;
    return more.end - start < history->size_bytes / PARCEL_SHARE &&
           more.last_ns - parcel_numbered(history, history->parcel_end - 1)->first_ns <
               history->length_ns / PARCEL_SHARE;
}

void history_extend(struct history_ring *history, struct parcel parcel)
{
    if (!history->since_ns)
        history->since_ns = parcel.first_ns;
    if (last_parcel_takes(history, parcel)) {
        const struct parcel *last = parcel_numbered(history, --history->parcel_end);
        parcel.first_ns = last->first_ns;
        parcel.open += last->open;
    }
    history->first_unsure = MIN(history->first_unsure, history->parcel_end);
    *parcel_numbered(history, history->parcel_end++) = parcel;
    history->head = parcel.end;
}

void history_decide(struct history_ring *history, uint64_t place, enum outcome outcome)
{
    uint64_t low = history->first_parcel;
    for (uint64_t high = history->parcel_end - 1; low < high;) {
        uint64_t middle = (low + high) / 2;
        if (parcel_numbered(history, middle)->end <= place)
            low = middle + 1;
        else
            high = middle;
    }
    parcel_numbered(history, low)->open--;
    history_at(history, place)->outcome = outcome;
}

/* Within a parcel, packets are taken to have come evenly. */
static void measure(struct history_ring *history, uint64_t clock_ns)
{
    uint64_t floor = history_floor(history, history->head);
    if (floor > history->settled) {
        const struct parcel *parcel = parcel_numbered(history, history->first_parcel);
        double gone = (double)(floor - history->settled) / (double)(parcel->end - history->settled);
        history->since_ns =
            parcel->first_ns + (uint64_t)(gone * (double)(parcel->last_ns - parcel->first_ns));
    }
    counter_set(&history->used_bytes, history->head - MAX(floor, history->settled));
    counter_set(&history->reach_ns,
                MIN(history->length_ns, clock_ns - MIN(clock_ns, history->since_ns)));
}

uint64_t history_settle(struct history_ring *history, uint64_t clock_ns, uint64_t stamp_count,
                        bool all)
{
    for (; history->first_unsure < history->parcel_end; history->first_unsure++) {
        struct parcel *parcel = parcel_numbered(history, history->first_unsure);
        if (stamp_count < parcel->sure_stamps)
            break;
        parcel->sure_ns = parcel->sure_stamps ? clock_ns : parcel->last_ns;
    }
    uint64_t open = 0;
    for (; history->first_parcel < history->parcel_end; history->first_parcel++) {
        const struct parcel *parcel = parcel_numbered(history, history->first_parcel);
        bool is_gone = parcel->end <= history_floor(history, history->head) ||
                       (history->first_parcel < history->first_unsure &&
                        clock_ns - parcel->sure_ns > history->length_ns);
        if (!is_gone && !all)
            break;
        if (is_gone)
            history->since_ns = parcel->last_ns;
        history->settled = parcel->end;
        open += parcel->open;
    }
    history->first_unsure = MAX(history->first_unsure, history->first_parcel);
    if (!history->since_ns || !history->length_ns)
        history->since_ns = history->length_ns ? clock_ns : 0;
    measure(history, clock_ns);
    return open;
}

bool history_find_edit(const struct history_ring *history, uint64_t place, uint64_t fingerprint,
                       struct packet *edited)
{
    const struct held *held = history_at(history, place);
    place += held_bytes_for(held->size);
    for (unsigned left = held->edit_count; left; left--) {
        const struct held_edit *edit = (const struct held_edit *)history_at(history, place);
        if (edit->fingerprint == fingerprint) {
            *edited = (struct packet){edit->has_bytes ? edit->data : held->data, edit->size,
                                      held->wire_length, held->time_ns};
            return true;
        }
        place += held_edit_bytes_for(held->size, edit->has_bytes);
    }
    return false;
}
