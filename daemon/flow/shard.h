/* The last step of a burst. Each shard has the flows with some of the hashes, and on any thread
 * takes their packets in order. */
#pragma once

#include "flow/history_copy.h"
#include "flow/scopes.h"
#include "flow/table.h"

struct shard {
    struct flow_table table;
    struct scopes *scopes;

    /* For this burst. */
    const struct burst *burst;
    const struct history_ring *history; /* or NULL */
    struct history_link *links;         /* by an item's number */
    const struct fragment *fragments;   /* by position */
    struct item *items;
    uint32_t item_count;
    struct pick *picks; /* as much room as for items */
    uint32_t *sinks;    /* the next pick's; there is room for MAX_RULES for each item */
    uint32_t pick_count;
    uint32_t find_count; /* of picks that have finds, which the caller frees */

    /* Counts that the rules of one plan are owed. */
    const struct flow_plan *owed_plan;
    uint64_t owed_rules;
    uint32_t matches[MAX_RULES];
    uint32_t cut_off[MAX_RULES];
} CACHE_ALIGNED;

void shard_run(struct shard *shard);
