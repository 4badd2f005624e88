/* What both kinds of automaton for a regex are given to search. */
#ifndef GPUCAP_DEVICE_RUN_H
#define GPUCAP_DEVICE_RUN_H

#include "lists/device/table.h"

#define UNBOUNDED 0xffffffffu

/* What lies on either side of a place between two bytes. That is all that an assertion can ask. */
#define SIDE_EDGE 0
#define SIDE_NEWLINE 1
#define SIDE_WORD 2
#define SIDE_OTHER 3
#define SIDE_LAST_NEWLINE 4 /* only after the place */

/* A set of contexts has a bit for each pair of sides. */
#define CONTEXTS_BEFORE(side) (0x11111u << (side))
#define CONTEXTS_AFTER(side) (0xfu << 4 * (side))
#define ALL_CONTEXTS 0xfffffu

/* A search for a match that starts at `from`, at `until`, or between them. One that starts later
 * may be found too. */
struct run_range {
    OPEN_NET_GLOBAL const uint8_t *text;
    uint32_t size; /* not 0 */
    uint32_t from;
    uint32_t until;
};

GPUCAP_INLINE uint32_t side_of(uint32_t byte)
{
    return (byte | 0x20) - 'a' < 26 || byte - '0' < 10 || byte == '_' ? SIDE_WORD
           : byte == '\n'                                             ? SIDE_NEWLINE
                                                                      : SIDE_OTHER;
}

GPUCAP_INLINE uint32_t side_before(struct run_range range, uint32_t at)
{
    return at ? side_of(range.text[at - 1]) : SIDE_EDGE;
}

GPUCAP_INLINE uint32_t side_after(struct run_range range, uint32_t at)
{
    uint32_t side = at < range.size ? side_of(range.text[at]) : SIDE_EDGE;
    return side == SIDE_NEWLINE && at + 1 == range.size ? SIDE_LAST_NEWLINE : side;
}

GPUCAP_INLINE int contexts_have(uint32_t contexts, uint32_t before, uint32_t after)
{
    return (contexts & CONTEXTS_BEFORE(before) & CONTEXTS_AFTER(after)) != 0;
}

#endif
