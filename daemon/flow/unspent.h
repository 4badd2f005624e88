/* Reassembly finds a match once, at one packet. But a copy of that packet may follow, from another
 * port or under another tag, and meet rules that the first did not. These records keep the finds
 * for those rules. */
#pragma once

#include "flow/plan.h"
#include "lists/finds.h"

/* It has no pointer into the rules, which it may outlast. */
struct unspent {
    uint64_t packet; /* tells copies of that packet from the others of its flow */
    uint64_t rules;
    uint32_t epoch;
    uint32_t count;
    struct unspent_find {
        uint64_t serial; /* of its list */
        uint32_t entry;
        struct name name;
    } finds[];
};

/* For a record of those finds. */
uint32_t unspent_bytes(const struct find *finds);

void unspent_fill(struct unspent *unspent, const struct flow_plan *plan, uint64_t packet,
                  uint64_t rules, const struct find *finds);

/* If it is for that packet, adds its finds and returns its rules. Otherwise, as for NULL, 0. */
uint64_t unspent_recall(const struct unspent *unspent, const struct flow_plan *plan,
                        uint64_t packet, struct find **finds);
