/* In a merge by time, one packet that is stamped far ahead would hold back the rest of its file.
 * Only the packets after it tell such a stamp from a real gap, so after a jump a few are read
 * ahead, and kept until their turn. */
#pragma once

#include "capture/input/savefile.h"

/* Half as many wild stamps in a row are outvoted. */
#define LOOKAHEAD_PACKETS 16

/* It starts as zeros, and serves one savefile. */
struct lookahead {
    uint64_t latest_ns;      /* what lookahead_time last gave */
    struct reading *current; /* the copy that the latest reading points into, or NULL */
    struct reading *queue[LOOKAHEAD_PACKETS];
    unsigned count;
    bool ended;            /* the file ends after the queue */
    struct error *failure; /* and why, if it breaks off */
};

/* As savefile_next, but first come the packets that were read ahead. */
int lookahead_next(struct lookahead *lookahead, struct savefile *savefile, struct reading *reading,
                   struct error *error);

/* The time by which to merge the latest reading: its own, or if that is wild, the next packet's.
 * `others_ns` is the earliest in the other files. The reading may be changed to point at a copy. */
uint64_t lookahead_time(struct lookahead *lookahead, struct savefile *savefile,
                        struct reading *reading, uint64_t others_ns);

/* Whether the savefile itself has the next packet. */
static inline bool lookahead_is_empty(const struct lookahead *lookahead)
{
    return !lookahead->count && !lookahead->ended;
}

void lookahead_clear(struct lookahead *lookahead);
