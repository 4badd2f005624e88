/* Remembers which flows have lately raised which events, so that the rate limit can hold back
 * repeats before news. One thread at a time. */
#pragma once

#include "base/common.h"

#define REPEAT_SETS 16384
#define REPEAT_WAYS 4

/* It starts as zeros. */
struct repeats {
    struct repeat {
        uint64_t seen_ns;
        uint32_t hash;
        bool is_told;
        bool is_suppressed; /* while it was still untold */
    } sets[REPEAT_SETS][REPEAT_WAYS];
};

/* The entry for that hash, which is a fresh one after a pause of `timeout_ns`. It takes the place
 * of the one that has been quiet for longest. */
struct repeat *repeats_find(struct repeats *repeats, uint64_t hash, uint64_t now_ns,
                            uint64_t timeout_ns);
