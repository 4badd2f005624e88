/* What a GPU runs for a list of regexes, played by one CPU thread for each lane in turn. */
#pragma once

#include "lists/device/regexes.h"

static inline uint32_t lanes_find_regex(const struct table *table, struct payload payload,
                                        uint32_t lanes)
{
    struct candidates found;
    for (uint32_t lane = 0; lane < lanes; lane++)
        candidates_begin(table, payload, &found, lane, lanes);
    for (uint32_t lane = 0; lane < lanes; lane++)
        candidates_find_factors(table, payload, &found, lane, lanes);
    for (uint32_t lane = 0; lane < lanes; lane++)
        candidates_run(table, payload, &found, lane, lanes);
    return candidates_result(&found);
}
