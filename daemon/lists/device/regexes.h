/* Finds the first of a list's regexes that a payload matches. Lanes share the work in three steps,
 * and all of them end one before any begins the next:
 *
 *     candidates_begin, candidates_find_factors, candidates_run
 *
 * candidates_result then has the answer. */
#ifndef GPUCAP_DEVICE_REGEXES_H
#define GPUCAP_DEVICE_REGEXES_H

#include "lists/device/automaton.h"
#include "lists/device/prefilter.h"

/* What a lane has still to run: every so many hits, and then every so many words. */
struct turns {
    uint32_t hit;
    uint32_t word;
    uint32_t left; /* of the word before that */
};

/* Returns whether there is another. A regex that is run over the whole payload needs no hits. */
GPUCAP_INLINE int turns_take(OPEN_NET_GLOBAL const struct table *table,
                             LANES_SHARE const struct candidates *found, struct turns *turns,
                             uint32_t lanes, uint32_t *regex, uint32_t *factor_at)
{
    uint32_t words = table->regexes.word_count;
    while (turns->hit < found->hit_count && turns->hit < CANDIDATE_HITS) {
        uint32_t hit = found->hits[turns->hit];
        turns->hit += lanes;
        *regex = hit % (1u << HIT_REGEX_BITS);
        *factor_at = hit >> HIT_REGEX_BITS;
        if (!(found->anywhere[*regex % words] >> *regex / words & 1))
            return 1;
    }
    for (; !turns->left && turns->word < words; turns->word += lanes)
        turns->left = found->anywhere[turns->word];
    if (!turns->left)
        return 0;
    *regex = turns->word - lanes + GPUCAP_LOWEST_BIT((uint64_t)turns->left) * words;
    *factor_at = UNBOUNDED;
    turns->left &= turns->left - 1;
    return 1;
}

/* Hits go to the lanes from the first on, and words from the last, so that few lanes get both. */
GPUCAP_INLINE void candidates_run(OPEN_NET_GLOBAL const struct table *table, struct payload payload,
                                  LANES_SHARE struct candidates *found, uint32_t lane,
                                  uint32_t lanes)
{
    struct turns turns = {lane, lanes - 1 - lane, 0};
    uint32_t regex;
    uint32_t factor_at;
    while (turns_take(table, found, &turns, lanes, &regex, &factor_at)) {
        struct automaton automaton =
            TABLE_AT(struct automaton, table, table->regexes.automata_at)[regex];
        if (regex + 1 >= GPUCAP_ATOMIC_OR(&found->entry, 0u) ||
            !automaton_accepts(table, automaton, payload, factor_at))
            continue;
        if (automaton.is_exact)
            GPUCAP_ATOMIC_MIN(&found->entry, regex + 1);
        else
            GPUCAP_ATOMIC_OR(&found->is_unsure, 1u);
    }
}

/* An entry or 0, and beside it perhaps REGEX_UNSURE. */
GPUCAP_INLINE uint32_t candidates_result(LANES_SHARE const struct candidates *found)
{
    return found->entry % REGEX_UNSURE | (found->is_unsure ? REGEX_UNSURE : 0);
}

#endif
