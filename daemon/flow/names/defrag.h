/* Tells which datagram each IP fragment is of, and joins those that may have a part in a name. A
 * tunnel often cuts every full packet in two, so the others are only noted. One thread at a time.
 *
 * A busy tunnel soon uses an identification again, and a mirror sends copies. The marks of the
 * fragments that a datagram has had tell those two apart. */
#pragma once

#include <sys/queue.h>

#include "base/counter.h"
#include "flow/names/partial.h"
#include "stats/counters.h"

#define DEFRAG_DATAGRAMS 65536
#define DEFRAG_MARKS 4

struct fragment_mark {
    uint32_t start; /* hashes of its data at each end */
    uint32_t end;
    uint16_t offset;
    uint16_t size;
};

/* All that is needed of a packet's outermost fragment, unless it is joined. */
struct fragment_label {
    uint64_t datagram; /* a hash of its name, or 0 if it is no fragment, or a snaplen has cut it */
    struct fragment_mark mark;
    uint32_t hash; /* of a first fragment: its name hash; but with NAME_HASH_OPENS if in doubt */
    bool is_last;
};

/* It starts as zeros. Datagrams are numbered from 1, and the oldest make way. */
struct defrag {
    struct meter meter;
    counter counts[NAME_COUNT_KINDS];
    TAILQ_HEAD(noted_list, noted_datagram) joining[2]; /* by whether the first has come */
    uint64_t count;
    uint64_t newest[DEFRAG_DATAGRAMS]; /* by hash */
    struct noted_datagram {
        uint64_t datagram;
        uint64_t earlier; /* with the same hash */
        uint64_t time_ns; /* of the earliest fragment */
        uint32_t size;    /* 0 until its last fragment has come */
        uint32_t seen_bytes;
        unsigned mark_count;
        bool has_first;
        bool is_joining;
        bool has_overflowed;
        struct fragment_mark marks[DEFRAG_MARKS];
        TAILQ_ENTRY(noted_datagram) by_age;
        struct partial partial;
    } datagrams[DEFRAG_DATAGRAMS];
};

void defrag_init(struct defrag *defrag);
void defrag_clear(struct defrag *defrag);

/* Any thread. For a packet whose name hash has NAME_HASH_FRAGMENT. */
struct fragment_label defrag_label(const struct block_view *view, uint32_t index, uint32_t hash);

/* Takes fragments in time order. A first one's datagram is joined only if the label has a hash.
 * Returns the packet that this fragment completes, which the caller frees; or NULL. */
struct joined_packet *defrag_take(struct defrag *defrag, const struct block_view *view,
                                  uint32_t index, struct fragment_label label);
