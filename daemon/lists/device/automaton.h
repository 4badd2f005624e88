/* Runs one regex over the part of a payload where it could match. It has a DFA if that is small,
 * and otherwise an NFA. Either takes time in proportion to the payload. */
#ifndef GPUCAP_DEVICE_AUTOMATON_H
#define GPUCAP_DEVICE_AUTOMATON_H

#include "lists/device/anchors.h"
#include "lists/device/dfa.h"
#include "lists/device/nfa.h"

struct automaton {
    uint32_t head_at;     /* from the regexes' pool */
    uint32_t least_bytes; /* of a match */
    uint32_t lead_bytes;  /* the most that a match has before one of the regex's factors */
    uint32_t back_bytes;  /* how far before the payload's end a match can start */
    uint8_t is_anchored;  /* a match starts at the payload's start */
    uint8_t is_exact;     /* otherwise it accepts more than the regex, and Hyperscan decides */
    uint8_t is_dfa;
};

/* It finds any match that has a factor at `factor_at`; with UNBOUNDED, any at all. It stops as soon
 * as no such match is under way. */
GPUCAP_INLINE int automaton_accepts(OPEN_NET_GLOBAL const struct table *table,
                                    struct automaton automaton, struct payload payload,
                                    uint32_t factor_at)
{
    struct run_range range = {payload.base + payload.start, payload.end - payload.start, 0, 0};
    if (range.size < automaton.least_bytes)
        return 0;
    if (range.size > automaton.back_bytes)
        range.from = range.size - automaton.back_bytes;
    if (factor_at != UNBOUNDED && factor_at > automaton.lead_bytes &&
        factor_at - automaton.lead_bytes > range.from)
        range.from = factor_at - automaton.lead_bytes;
    range.until = automaton.is_anchored ? 0 : range.size - automaton.least_bytes;
    if (factor_at < range.until)
        range.until = factor_at;
    if (range.from > range.until)
        return 0;
    uint64_t head_at = table->regexes.pool_at + automaton.head_at;
    return automaton.is_dfa ? dfa_accepts(TABLE_AT(struct dfa_head, table, head_at), range)
                            : nfa_accepts(TABLE_AT(struct nfa_head, table, head_at), range);
}

#endif
