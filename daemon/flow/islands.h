/* Finds the strings that a TCP segment completes when it is out of order.
 *
 * What has been seen of one direction is a row of *islands* with gaps between them. A string that
 * lies within an island has been found already, so only the bytes at each island's two ends are
 * kept. The end of the last island is where the stream goes on; the caller has that, and moves it
 * on by itself for as long as segments come in order. */
#pragma once

#include "flow/edges.h"
#include "flow/table.h"

/* How far a gap may lie behind the stream's end. */
#define GAP_REACH_BYTES (16 * MIB)

struct edge {
    uint32_t size;
    uint8_t bytes[STRING_MAX_BYTES];
};

struct stream_end {
    struct flow_table *table;
    struct flow *flow;
    unsigned side;
    bool is_known; /* or the segment is the first, and nothing is known of what comes before it */
    uint32_t sequence;
    struct edge tail; /* as much as may be the start of a string */
};

/* Whether there is memory to spare for the start of a stream whose SYN was not seen. */
bool islands_can_begin(const struct flow_table *table);

/* For a segment within GAP_REACH_BYTES of the end. Returns whether it has changed the end. With
 * NULL `finds` it only takes note. */
bool islands_take(struct stream_end *end, const struct flow_plan *plan, uint32_t sequence,
                  struct text payload, struct find **finds);
