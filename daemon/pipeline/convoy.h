/* Forwards a round's packets on several threads, in the order that the merge would give. The round
 * is cut into slices of time. Each thread merges one and copies its packets for the ports, and then
 * waits its turn to send them. In its turn it stands in for the forwarder, so it also deals with
 * the packets that need more than a copy. */
#pragma once

#include "pipeline/cuts.h"
#include "pipeline/merge.h"

/* What one thread has of its slice. */
struct wagon {
    uint32_t count;
    uint32_t outlets; /* of all its loads */
    struct packet packets[STAGED_MOST];
    struct cargo {
        uint64_t rules;
        uint32_t outlets; /* for which it is staged; 0 leaves it to outlets_take */
        uint16_t span;
        uint16_t index;
    } cargoes[STAGED_MOST];
    struct packet chosen[STAGED_MOST];
    void *frames[MAX_DESTINATIONS][STAGED_MOST];

    /* For the whole round. */
    uint32_t staged;
    uint32_t closed; /* by outlets_take */
    uint32_t matches[MAX_RULES];
} CACHE_ALIGNED;

struct convoy {
    struct gang *gang;

    /* For this round. */
    struct merge *merge;
    struct outlets *outlets;
    const struct round *round;
    const struct origin *origins;
    const struct ruleset *ruleset;
    uint64_t rules; /* that only send to destinations which can stage */
    bool may_wait;
    atomic_uint next_slice CACHE_ALIGNED;
    atomic_uint turn CACHE_ALIGNED;
    struct cuts cuts CACHE_ALIGNED;
    struct wagon wagons[GANG_MOST + 1];
};

/* Whether a convoy can take the merge's place just now, and would have anything to stage. */
bool convoy_may_run(const struct outlets *outlets, uint64_t now_ns);

/* Delivers and counts the packets that the round's runs have had taken, but leaves the outlets to
 * be flushed. Returns how many were kept. */
uint32_t convoy_run(struct convoy *convoy, const struct round *round, const struct origin origins[],
                    struct merge *merge, struct outlets *outlets);
