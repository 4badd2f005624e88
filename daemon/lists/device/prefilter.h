/* Finds which of a list's regexes a payload could match: its candidates. Each regex is found in one
 * of two ways.
 *
 * By its ends: the bytes at the payload's start and end are all of classes that the regex allows
 * there. One that is anchored at neither allows everything, and so is always a candidate.
 *
 * By a factor: a sequence of classes, one of which any match contains. A factor is found by an
 * anchor, or if it has no rare one, by Shift-And.
 *
 * Lanes are as for anchors_find, and share the candidates. */
#ifndef GPUCAP_DEVICE_PREFILTER_H
#define GPUCAP_DEVICE_PREFILTER_H

#include <gpucap/atomic.h>

#include "lists/device/anchors.h"

#ifdef _OPEN_NET_OPEN_CL_
#define LANES_SHARE __local
#else
#define LANES_SHARE
#endif

#define CANDIDATE_HITS 128
#define SETTLED_SLOTS 32
#define HIT_REGEX_BITS 14
#define REGEX_WORDS_MOST 313

/* Regexes are numbered from 0 here. In a set of them, the next one is in the next word, so that a
 * run of like regexes is spread over the lanes. */
struct candidates {
    uint32_t entry; /* these two are left to regexes.h */
    uint32_t is_unsure;
    uint32_t hit_count;            /* those that found no room too */
    uint32_t hits[CANDIDATE_HITS]; /* a regex, and above it, where one of its factors starts */
    uint32_t anywhere[REGEX_WORDS_MOST]; /* a bit for each regex that may match at any place */
    uint32_t
        settled[SETTLED_SLOTS]; /* some factors, by their first users, whose regexes are there */
};

/* One word of the regexes that allow that byte so far from an end. */
GPUCAP_INLINE uint32_t ends_allow(OPEN_NET_GLOBAL const struct table *table, uint32_t row,
                                  uint32_t byte, uint32_t word)
{
    return TABLE_AT(uint32_t, table,
                    table->regexes.ends_at)[(row * 256 + byte) * table->regexes.word_count + word];
}

/* A match may also end before a last newline, so then the tail is read in both ways. */
GPUCAP_INLINE uint32_t ends_find(OPEN_NET_GLOBAL const struct table *table, struct payload payload,
                                 uint32_t word)
{
    OPEN_NET_GLOBAL const uint8_t *text = payload.base + payload.start;
    uint32_t size = payload.end - payload.start;
    uint32_t at_end = TABLE_AT(uint32_t, table, table->regexes.by_ends_at)[word];
    uint32_t at_newline = text[size - 1] == '\n' ? at_end : 0;
    for (uint32_t i = 0; i < END_BYTES && i < size && (at_end | at_newline); i++) {
        uint32_t head = ends_allow(table, i, text[i], word);
        at_end &= head & ends_allow(table, END_BYTES + i, text[size - 1 - i], word);
        if (at_newline && i + 1 < size)
            at_newline &= head & ends_allow(table, END_BYTES + i, text[size - 2 - i], word);
    }
    return at_end | at_newline;
}

/* The first step, for a payload that is not empty. */
GPUCAP_INLINE void candidates_begin(OPEN_NET_GLOBAL const struct table *table,
                                    struct payload payload, LANES_SHARE struct candidates *found,
                                    uint32_t lane, uint32_t lanes)
{
    if (lane == 0) {
        found->entry = REGEX_UNSURE;
        found->is_unsure = found->hit_count = 0;
    }
    for (uint32_t slot = lane; slot < SETTLED_SLOTS; slot += lanes)
        found->settled[slot] = 0;
    for (uint32_t word = lane; word < table->regexes.word_count; word += lanes)
        found->anywhere[word] = ends_find(table, payload, word);
}

GPUCAP_INLINE void candidates_add(OPEN_NET_GLOBAL const struct table *table,
                                  LANES_SHARE struct candidates *found, uint32_t regex)
{
    uint32_t words = table->regexes.word_count;
    GPUCAP_ATOMIC_OR(&found->anywhere[regex % words], 1u << regex / words);
}

/* Every regex of the factor will be run over the whole payload. */
GPUCAP_INLINE void candidates_settle(OPEN_NET_GLOBAL const struct table *table,
                                     LANES_SHARE struct candidates *found, uint32_t first_user)
{
    OPEN_NET_GLOBAL const struct factor_user *users =
        TABLE_AT(struct factor_user, table, table->regexes.users_at);
    if (GPUCAP_ATOMIC_SWAP(&found->settled[first_user % SETTLED_SLOTS], first_user) != first_user)
        for (uint32_t user = first_user; user; user = users[user].next)
            candidates_add(table, found, users[user].regex);
}

/* Hits are bounded, since each may cost a run to the payload's end. */
GPUCAP_INLINE void candidates_add_hits(OPEN_NET_GLOBAL const struct table *table,
                                       LANES_SHARE struct candidates *found, uint32_t first_user,
                                       uint32_t at)
{
    OPEN_NET_GLOBAL const struct factor_user *users =
        TABLE_AT(struct factor_user, table, table->regexes.users_at);
    for (uint32_t user = first_user; user; user = users[user].next) {
        uint32_t number = GPUCAP_ATOMIC_ADD(&found->hit_count, 1u);
        if (number >= CANDIDATE_HITS) {
            candidates_settle(table, found, first_user);
            return;
        }
        found->hits[number] = at << HIT_REGEX_BITS | users[user].regex;
    }
}

/* `room` is how much payload there is from `text` on. */
GPUCAP_INLINE int classes_match(OPEN_NET_GLOBAL const struct table *table, struct member member,
                                OPEN_NET_GLOBAL const uint8_t *text, uint32_t room)
{
    OPEN_NET_GLOBAL const uint8_t *classes =
        TABLE_AT(uint8_t, table, table->anchors.pool_at + member.at);
    uint32_t i = 0;
    while (i < member.size && i < room && classes[i * CLASS_BYTES + text[i] / 8] >> text[i] % 8 & 1)
        i++;
    return i == member.size;
}

GPUCAP_INLINE void factors_confirm(OPEN_NET_GLOBAL const struct table *table,
                                   struct payload payload, struct window window,
                                   LANES_SHARE struct candidates *found)
{
    OPEN_NET_GLOBAL const uint32_t *bucket = anchor_bucket(table, window);
    OPEN_NET_GLOBAL const struct group *groups =
        TABLE_AT(struct group, table, table->anchors.groups_at);
    for (uint32_t i = bucket[0]; i < bucket[1]; i++) {
        if (!group_fits(groups + i, payload, window))
            continue;
        uint32_t from = window.at - groups[i].offset;
        for (uint32_t each = groups[i].first; each < groups[i + 1].first; each++) {
            struct member member = TABLE_AT(struct member, table, table->anchors.members_at)[each];
            if (GPUCAP_ATOMIC_OR(&found->settled[member.entry % SETTLED_SLOTS], 0u) !=
                    member.entry &&
                classes_match(table, member, payload.base + from, payload.end - from))
                candidates_add_hits(table, found, member.entry, from - payload.start);
        }
    }
}

/* Returns the places of one word that end a sequence which was seen. `from` is aligned. Bytes just
 * outside the payload may make a needless candidate, at worst. */
GPUCAP_INLINE uint32_t sequences_find(OPEN_NET_GLOBAL const struct table *table, uint32_t word,
                                      struct payload payload, uint32_t from, uint32_t to)
{
    OPEN_NET_GLOBAL const struct sequence_word *own =
        TABLE_AT(struct sequence_word, table, table->regexes.sequence_words_at) + word;
    OPEN_NET_GLOBAL const uint32_t *takers =
        TABLE_AT(uint32_t, table, table->regexes.sequence_takers_at) + word;
    uint32_t stride = table->regexes.sequence_word_count;
    uint32_t firsts = own->firsts;
    uint32_t state = 0;
    uint32_t reached = 0;
    for (uint32_t at = from; at < to; at += 8) {
        uint64_t bytes = payload_word(payload, at);
        GPUCAP_UNROLL
        for (uint32_t i = 0; i < 8; i++) {
            state = (state << 1 | firsts) & takers[((uint32_t)(bytes >> 8 * i) & 0xff) * stride];
            reached |= state;
        }
    }
    return reached & own->lasts;
}

/* Each lane takes a word of sequences, so that one read of the table serves them all. Lanes that
 * are left over share the payload, and each reads on to finish a sequence that starts in its part.
 */
GPUCAP_INLINE void candidates_find_sequences(OPEN_NET_GLOBAL const struct table *table,
                                             struct payload payload,
                                             LANES_SHARE struct candidates *found, uint32_t lane,
                                             uint32_t lanes)
{
    uint32_t words = table->regexes.sequence_word_count;
    uint32_t parts = words && words < lanes ? lanes / words : 1;
    uint32_t first = payload.start & ~7u;
    uint32_t share = (payload.end - first + 8 * parts - 1) / (8 * parts) * 8;
    for (uint32_t job = lane; job < words * parts; job += lanes) {
        uint32_t word = job % words;
        uint32_t from = first + job / words * share;
        uint32_t to = from + share + table->regexes.longest_sequence - 1;
        uint64_t seen =
            sequences_find(table, word, payload, from, to < payload.end ? to : payload.end);
        for (; seen; seen &= seen - 1)
            candidates_settle(
                table, found,
                TABLE_AT(struct sequence_word, table, table->regexes.sequence_words_at)[word]
                    .first_users[GPUCAP_LOWEST_BIT(seen)]);
    }
}

/* The second step, once every lane has taken the first. */
GPUCAP_INLINE void candidates_find_factors(OPEN_NET_GLOBAL const struct table *table,
                                           struct payload payload,
                                           LANES_SHARE struct candidates *found, uint32_t lane,
                                           uint32_t lanes)
{
    for (uint32_t at = (payload.start & ~7u) + 8 * lane; at < payload.end; at += 8 * lanes)
        for (struct windows windows = anchors_sift(table, payload, at); windows.passed;)
            factors_confirm(table, payload, windows_take(&windows), found);
    candidates_find_sequences(table, payload, found, lane, lanes);
}

#endif
