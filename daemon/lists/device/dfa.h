/* Runs a regex's DFA, which takes one read of its table for a byte. */
#ifndef GPUCAP_DEVICE_DFA_H
#define GPUCAP_DEVICE_DFA_H

#include "lists/device/run.h"

#define DFA_ACCEPTED 0 /* a state that is never left */
#define DFA_STRIDE 8

/* The table follows, with a uint16_t for each state and column. A state is its row's first cell. */
struct dfa_head {
    uint16_t starts[SIDE_OTHER + 1]; /* by what lies before the first byte */
    uint16_t last_start;             /* in the states up to this one, no match is under way */
    uint16_t end_column;             /* for the payload's end */
    uint16_t newline_column;         /* for a newline that is its last byte */
    uint8_t columns[256];
};

GPUCAP_INLINE int dfa_accepts(OPEN_NET_GLOBAL const struct dfa_head *head, struct run_range range)
{
    OPEN_NET_GLOBAL const uint16_t *next = (OPEN_NET_GLOBAL const uint16_t *)(head + 1);
    uint32_t state = head->starts[side_before(range, range.from)];
    uint32_t last_start = head->last_start;
    uint32_t end = range.size - (range.text[range.size - 1] == '\n');
    uint32_t at = range.from;
    /* Several columns are read at once, since only the states have to wait for each other. */
    while (at + DFA_STRIDE <= end) {
        uint32_t columns[DFA_STRIDE];
        GPUCAP_UNROLL
        for (uint32_t i = 0; i < DFA_STRIDE; i++)
            columns[i] = head->columns[range.text[at + i]];
        GPUCAP_UNROLL
        for (uint32_t i = 0; i < DFA_STRIDE; i++)
            state = next[state + columns[i]];
        at += DFA_STRIDE;
        if (state == DFA_ACCEPTED || (state <= last_start && at > range.until))
            return state == DFA_ACCEPTED;
    }
    for (; at < range.size; at++)
        state = next[state + (at < end ? head->columns[range.text[at]] : head->newline_column)];
    return next[state + head->end_column] == DFA_ACCEPTED;
}

#endif
