#include "capture/write/striping.h"

#include <stdlib.h>

#include "base/clock.h"

#define TURN_BYTES MIB
#define TURN_NS SECOND
/* For events, which ask soon after. It is five seconds' worth at 100 Gbit/s. */
#define TURNS_KEPT 65536

struct stripe_turn {
    counter before;    /* the capture's packets */
    counter elsewhere; /* of those, the ones that other stripes have */
    atomic_uint stripe;
};

void striping_init(struct striping *striping, unsigned count, uint64_t stamp_ns)
{
    *striping = (struct striping){allocate(count * sizeof *striping->stripes), count, stamp_ns,
                                  .turn_end = TURN_BYTES, .turn_count = 1};
    striping->turns = must(calloc(count > 1 ? TURNS_KEPT : 1, sizeof *striping->turns));
}

void striping_clear(struct striping *striping)
{
    for (unsigned i = 0; i < striping->count; i++)
        file_map_clear(&striping->stripes[i].file_map);
    free(striping->stripes);
    free(striping->turns);
}

/* The lower the better. One that keeps up has no more than a turn or two to write. */
static uint64_t rank(const struct stripe *stripe)
{
    uint64_t backlog_bytes = stripe->spool.reserved - counter_get(&stripe->spool.drained);
    return stripe->is_losing ? UINT64_MAX : backlog_bytes / TURN_BYTES;
}

static void begin_turn(struct striping *striping, uint64_t taken)
{
    unsigned last = striping->current;
    uint64_t best = 0;
    for (unsigned step = 1; step <= striping->count; step++) {
        unsigned number = (last + step) % striping->count;
        uint64_t own = rank(&striping->stripes[number]);
        if (step == 1 || own < best) {
            striping->current = number;
            best = own;
        }
    }
    const struct stripe *stripe = &striping->stripes[striping->current];
    striping->turn_end = stripe->spool.reserved + TURN_BYTES;
    if (striping->current == last)
        return;
    struct stripe_turn *turn = &striping->turns[counter_get(&striping->turn_count) % TURNS_KEPT];
    counter_set(&turn->before, taken);
    counter_set(&turn->elsewhere, taken - counter_get(&stripe->taken));
    turn->stripe = striping->current;
    counter_add(&striping->turn_count, 1);
}

/* No merge could tell the order of packets that have the same stamp, so they stay together unless
 * that would lose them. */
static bool turn_is_over(struct striping *striping, const struct sink_batch *batch)
{
    struct stripe *stripe = &striping->stripes[striping->current];
    uint32_t first = batch->committed;
    bool is_full = !spool_has_room(&stripe->spool, batch->ends[batch->given.count - 1] -
                                                       (first ? batch->ends[first - 1] : 0));
    if (stripe->is_losing || (is_full && stripe->recording.live))
        return true;
    uint64_t time_ns = batch->given.packets[first].time_ns;
    return (is_full || stripe->spool.reserved >= striping->turn_end ||
            time_ns > striping->turn_start_ns + TURN_NS) &&
           time_ns / striping->stamp_ns != striping->last_stamp;
}

void striping_commit(struct striping *striping, struct sink_batch *batch, uint64_t taken)
{
    uint64_t time_ns = batch->given.packets[batch->committed].time_ns;
    if (!taken)
        striping->turn_start_ns = time_ns;
    if (striping->count > 1 && turn_is_over(striping, batch)) {
        striping->turn_start_ns = time_ns;
        begin_turn(striping, taken);
    }
    batch->stripe = striping->current;
    stripe_commit(&striping->stripes[striping->current], batch);
    if (striping->count > 1 && batch->committed)
        striping->last_stamp =
            batch->given.packets[batch->committed - 1].time_ns / striping->stamp_ns;
}

struct stripe *striping_find(const struct striping *striping, uint64_t *packet)
{
    for (uint64_t number = counter_get(&striping->turn_count); number--;) {
        const struct stripe_turn *turn = &striping->turns[number % TURNS_KEPT];
        uint64_t before = counter_get(&turn->before);
        uint64_t elsewhere = counter_get(&turn->elsewhere);
        unsigned stripe = turn->stripe;
        if (counter_get(&striping->turn_count) - number >= TURNS_KEPT)
            break;
        if (before < *packet) {
            *packet -= elsewhere;
            return &striping->stripes[stripe];
        }
    }
    return NULL;
}
