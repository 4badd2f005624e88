/* Forwards a burst's packets on several threads, in the order that the merge would give. The burst
 * is cut into slices of time. Each thread merges one and copies its packets for the ports. It waits
 * its turn to stand in for the datapath, and deals with the packets that need more than a copy.
 * Then it waits its turn at each gate, to send the rest. */
#pragma once

#include "datapath/cuts.h"
#include "datapath/gates.h"
#include "datapath/merge.h"

/* What one thread has of its slice. */
struct wagon {
    uint32_t count;
    uint32_t cargo_count;
    uint32_t gates; /* of all its cargoes */
    struct packet packets[STAGED_MOST];
    uint16_t indexes[STAGED_MOST]; /* in their blocks */
    /* Packets that follow each other, from one view, and meet the same rules. */
    struct cargo {
        uint64_t rules;
        uint32_t gates; /* for which they are staged; 0 leaves them to outlets_take */
        uint16_t view;
        uint16_t first; /* among the wagon's packets */
        uint16_t count;
    } cargoes[STAGED_MOST];
    struct packet chosen[STAGED_MOST];
    void *frames[GATES_MOST][STAGED_MOST];
    uint32_t sent[GATES_MOST];

    /* For the whole burst. */
    uint32_t staged;
    uint32_t closed; /* by outlets_take */
    uint32_t matches[MAX_RULES];
} CACHE_ALIGNED;

struct convoy {
    struct thread_pool *thread_pool;

    /* For this burst. */
    struct merge *merge;
    struct outlets *outlets;
    const struct burst *burst;
    const struct origin *origins;
    struct gates gates;
    bool may_wait;
    atomic_uint next_slice CACHE_ALIGNED;
    struct turn {
        atomic_uint slice CACHE_ALIGNED;
    } lead, turns[GATES_MOST]; /* to stand in for the datapath, and at each gate */
    struct cuts cuts CACHE_ALIGNED;
    struct wagon wagons[THREAD_POOL_MOST + 1];
};

/* Call before each run. Returns whether a convoy can take the merge's place just now, and would
 * have anything to stage. */
bool convoy_prepare(struct convoy *convoy, const struct outlets *outlets, uint64_t now_ns);

/* Delivers and counts the packets that the burst's runs have had taken, but leaves the sinks to
 * be flushed. Returns how many were kept. */
uint32_t convoy_run(struct convoy *convoy, const struct burst *burst, const struct origin origins[],
                    struct merge *merge, struct outlets *outlets);
