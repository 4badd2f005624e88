/* Finds the payloads that could match a list of regexes: those that hold a factor of one. */
#ifndef GPUCAP_DEVICE_PREFILTER_H
#define GPUCAP_DEVICE_PREFILTER_H

#include "lists/device/anchors.h"

/* `from` is aligned. Bytes just outside the payload may make a needless candidate, at worst. */
GPUCAP_INLINE int automaton_accepts(OPEN_NET_GLOBAL const struct automaton *automaton,
                                    struct payload payload, uint32_t from, uint32_t to)
{
    uint64_t firsts = automaton->firsts;
    uint64_t state = 0;
    uint64_t reached = 0;
    for (uint32_t at = from; at < to; at += 8) {
        uint64_t word = payload_word(payload, at);
        GPUCAP_UNROLL
        for (uint32_t i = 0; i < 8; i++) {
            state = (state << 1 | firsts) & automaton->places[word >> 8 * i & 0xff];
            reached |= state;
        }
    }
    return (reached & automaton->lasts) != 0;
}

/* Lanes are as for anchors_find. A payload passes if it does in any lane. */
GPUCAP_INLINE int prefilter_passes(OPEN_NET_GLOBAL const struct table *table,
                                   struct payload payload, uint32_t lane, uint32_t lanes)
{
    OPEN_NET_GLOBAL const struct prefilter *prefilter = &table->prefilter;
    int passes = prefilter->passes_all || anchors_find(table, payload, lane, lanes).entry;
    for (uint32_t i = lane; i < prefilter->prefix_count && !passes; i += lanes)
        passes = classes_match(table, TABLE_AT(struct member, table, prefilter->prefixes_at)[i],
                               payload.base + payload.start, payload.end - payload.start);

    /* Each lane reads on into the next one's share, to finish a sequence that starts in its own. */
    uint32_t first = payload.start & ~7u;
    uint32_t share = (payload.end - first + 8 * lanes - 1) / (8 * lanes) * 8;
    uint32_t from = first + lane * share;
    uint32_t to = from + share + prefilter->longest - 1;
    for (uint32_t i = 0; i < prefilter->automaton_count && !passes; i++)
        passes = automaton_accepts(TABLE_AT(struct automaton, table, prefilter->automata_at) + i,
                                   payload, from, to < payload.end ? to : payload.end);
    return passes;
}

#endif
