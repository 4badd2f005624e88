/* A gate is one transmit queue of one sink that can stage. A convoy's slices go through each
 * gate in turn, so each queue keeps their order, while several queues are served at once. */
#pragma once

#include "ruleset/ruleset.h"

#define GATES_MOST 32

struct gates {
    const struct ruleset *ruleset;
    uint64_t rules; /* that need nothing more than gates */
    unsigned count;
    uint8_t first[MAX_SINKS]; /* of each sink that those rules name */
    struct gate {
        struct sink_entry *sink_entry;
        unsigned queue;
    } list[GATES_MOST];
};

/* A rule is left out if its queues would be too many. */
void gates_arrange(struct gates *gates, const struct ruleset *ruleset);

/* A bit for each gate that a packet from that receive queue takes; 0 if it needs more than gates.
 */
uint32_t gates_for(const struct gates *gates, uint64_t rules, unsigned queue);
