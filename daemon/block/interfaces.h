/* Where a run's packets come from, in pcapng's sense: its ports, or the interfaces of its files.
 * One thread adds to the table. Any thread reads the entries below `count`. */
#pragma once

#include "base/counter.h"
#include "block/packet.h"
#include "stats/counters.h"

#define MAX_INTERFACES 1024
#define INTERFACE_TEXT_BYTES 256

struct interface {
    char name[INTERFACE_TEXT_BYTES]; /* these two may be empty */
    char description[INTERFACE_TEXT_BYTES];
    struct link link;
    uint32_t link_number; /* picks its expressions: a port's index, or a catalog's kind of link */
    uint32_t twin;        /* tells apart those that one file describes alike */

    /* Since the start. A port's are brought up to date a few times a second. */
    counter received;
    counter missed; /* or COUNT_UNKNOWN */
    counter dropped;
};

struct interfaces {
    bool live;        /* they are ports */
    bool counted;     /* their counts mean something */
    counter unjudged; /* packets that were dropped after receive, from any of them */
    counter count;
    struct interface items[MAX_INTERFACES];
};

static inline unsigned interfaces_count(const struct interfaces *interfaces)
{
    return (unsigned)counter_get(&interfaces->count);
}
