#include "capture/input/lookahead.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

/* Stamps that are closer than this are taken as they are, in order or not. */
#define JUMP_NS SECOND

static bool is_far_ahead(uint64_t time_ns, uint64_t of_ns)
{
    return time_ns > of_ns && time_ns - of_ns > JUMP_NS;
}

/* One allocation, with the bytes and the comment. */
static struct reading *copy_of(const struct reading *reading)
{
    size_t size = reading->packet.size;
    size_t comment_size = strlen(reading->comment) + 1;
    struct reading *copy = must(malloc(sizeof *copy + size + comment_size));
    uint8_t *bytes = (uint8_t *)(copy + 1);
    *copy = *reading;
    copy->packet.data = memcpy(bytes, reading->packet.data, size);
    copy->comment = memcpy(bytes + size, reading->comment, comment_size);
    return copy;
}

static void read_ahead(struct lookahead *lookahead, struct savefile *savefile,
                       struct reading *latest)
{
    if (!lookahead->current)
        *latest = *(lookahead->current = copy_of(latest));
    while (lookahead->count < LOOKAHEAD_PACKETS && !lookahead->ended) {
        struct reading reading;
        struct error error;
        int result = savefile_next(savefile, &reading, &error);
        lookahead->ended = result <= 0;
        if (result > 0)
            lookahead->queue[lookahead->count++] = copy_of(&reading);
        if (result < 0)
            lookahead->failure = memcpy(allocate(sizeof error), &error, sizeof error);
    }
}

/* A stamp is wild if most of those after it are far behind it. */
static uint64_t likely_time(const struct lookahead *lookahead, uint64_t time_ns)
{
    unsigned behind = 0;
    uint64_t next_ns = 0;
    for (unsigned i = 0; i < lookahead->count; i++)
        if (is_far_ahead(time_ns, lookahead->queue[i]->packet.time_ns) && !behind++)
            next_ns = lookahead->queue[i]->packet.time_ns;
    /* With one packet left, the packet before decides which of the two is wild. */
    if (lookahead->count == 1 && is_far_ahead(lookahead->latest_ns, next_ns))
        return time_ns;
    return 2 * behind > lookahead->count ? next_ns : time_ns;
}

uint64_t lookahead_time(struct lookahead *lookahead, struct savefile *savefile,
                        struct reading *reading, uint64_t others_ns)
{
    uint64_t time_ns = reading->packet.time_ns;
    if (is_far_ahead(time_ns, MAX(lookahead->latest_ns, others_ns))) {
        read_ahead(lookahead, savefile, reading);
        time_ns = likely_time(lookahead, time_ns);
    }
    return lookahead->latest_ns = time_ns;
}

int lookahead_next(struct lookahead *lookahead, struct savefile *savefile, struct reading *reading,
                   struct error *error)
{
    free(lookahead->current);
    lookahead->current = NULL;
    if (lookahead_is_empty(lookahead))
        return savefile_next(savefile, reading, error);
    if (!lookahead->count) {
        if (lookahead->failure)
            *error = *lookahead->failure;
        return lookahead->failure ? -1 : 0;
    }
    *reading = *(lookahead->current = lookahead->queue[0]);
    lookahead->count--;
    for (unsigned i = 0; i < lookahead->count; i++)
        lookahead->queue[i] = lookahead->queue[i + 1];
    return 1;
}

void lookahead_clear(struct lookahead *lookahead)
{
    while (lookahead->count)
        free(lookahead->queue[--lookahead->count]);
    free(lookahead->current);
    free(lookahead->failure);
    *lookahead = (struct lookahead){0};
}
