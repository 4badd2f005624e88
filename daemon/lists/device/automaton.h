/* Runs one regex's automaton over a payload.
 *
 * It is a position automaton, kept as a bit for each state. A state stands for one byte class of
 * the regex, with counted repeats written out, so its size never multiplies as a DFA's can. Most
 * states lead only to the next or to themselves, which a shift and a mask do for 64 at once. The
 * other transitions are jumps. A byte costs at most a step for each word and each jump. */
#ifndef GPUCAP_DEVICE_AUTOMATON_H
#define GPUCAP_DEVICE_AUTOMATON_H

#include "lists/device/anchors.h"

#define AUTOMATON_WORDS 32
#define AUTOMATON_JUMPS 512
#define UNBOUNDED 0xffffffffu

/* What lies on either side of a place between two bytes. That is all that an assertion can ask. */
#define SIDE_EDGE 0
#define SIDE_NEWLINE 1
#define SIDE_WORD 2
#define SIDE_OTHER 3
#define SIDE_LAST_NEWLINE 4 /* only after the place */

/* A set of contexts has a bit for each pair of sides. */
#define CONTEXTS_BEFORE(side) (0x11111u << (side))
#define CONTEXTS_AFTER(side) (0xfu << 4 * (side))
#define ALL_CONTEXTS 0xfffffu

/* Any of these states of one word leads to all of those of another. */
struct jump {
    uint64_t from;
    uint64_t to;
    uint32_t contexts;
    uint32_t to_word;
};

struct automaton_word {
    uint64_t shifting; /* the states that lead to the next */
    uint64_t looping;
    uint64_t jumping;
    uint32_t first_jump;
    uint32_t end_jump;
};

/* The first state is the start and the last accepts. Neither takes a byte. */
struct automaton {
    uint32_t words_at; /* these three are offsets from the regexes' pool */
    uint32_t jumps_at;
    uint32_t takers_at;   /* for each byte, the words of the states whose class has it */
    uint32_t least_bytes; /* of a match */
    uint32_t lead_bytes;  /* the most that a match has before one of the regex's factors */
    uint32_t back_bytes;  /* how far before the payload's end a match can start */
    uint16_t state_count;
    uint8_t is_anchored; /* a match starts at the payload's start */
    uint8_t is_exact;    /* otherwise it accepts more than the regex, and Hyperscan decides */
};

/* A search for a match that starts at `from`, at `until`, or between them. */
struct automaton_run {
    OPEN_NET_GLOBAL const struct automaton_word *words;
    OPEN_NET_GLOBAL const struct jump *jumps;
    OPEN_NET_GLOBAL const uint64_t *takers;
    OPEN_NET_GLOBAL const uint8_t *text;
    uint32_t size;
    uint32_t from;
    uint32_t until;
    uint32_t last_state;
};

GPUCAP_INLINE uint32_t side_of(uint32_t byte)
{
    return (byte | 0x20) - 'a' < 26 || byte - '0' < 10 || byte == '_' ? SIDE_WORD
           : byte == '\n'                                             ? SIDE_NEWLINE
                                                                      : SIDE_OTHER;
}

GPUCAP_INLINE int run_may_jump(const struct automaton_run *run, uint32_t contexts, uint32_t at)
{
    if (contexts == ALL_CONTEXTS)
        return 1;
    uint32_t before = at ? side_of(run->text[at - 1]) : SIDE_EDGE;
    uint32_t after = at < run->size ? side_of(run->text[at]) : SIDE_EDGE;
    if (after == SIDE_NEWLINE && at + 1 == run->size)
        after = SIDE_LAST_NEWLINE;
    return (contexts & CONTEXTS_BEFORE(before) & CONTEXTS_AFTER(after)) != 0;
}

/* For an automaton of one word, which stays in registers. */
GPUCAP_INLINE int run_narrow(const struct automaton_run *run)
{
    struct automaton_word word = run->words[0];
    uint64_t accepting = 1ul << run->last_state;
    uint64_t states = 1;
    for (uint32_t at = run->from; states; at++) {
        uint64_t next = (states & word.shifting) << 1 | (states & word.looping);
        if (states & word.jumping)
            for (uint32_t i = 0; i < word.end_jump; i++)
                if ((states & run->jumps[i].from) && run_may_jump(run, run->jumps[i].contexts, at))
                    next |= run->jumps[i].to;
        if ((next & accepting) || at == run->size)
            return (next & accepting) != 0;
        states = (next & run->takers[run->text[at]]) | (at < run->until);
    }
    return 0;
}

/* Adds to `next` what one word's states lead to, and returns a bit for each word that it touched.
 */
GPUCAP_INLINE uint32_t run_follow(const struct automaton_run *run, uint32_t number, uint64_t states,
                                  uint32_t at, uint64_t *next)
{
    struct automaton_word word = run->words[number];
    uint64_t shifting = states & word.shifting;
    uint32_t touched = 1u << number;
    next[number] |= shifting << 1 | (states & word.looping);
    if (shifting >> 63) {
        next[number + 1] |= 1;
        touched |= 2u << number;
    }
    for (uint32_t i = word.first_jump; (states & word.jumping) && i < word.end_jump; i++) {
        if ((states & run->jumps[i].from) && run_may_jump(run, run->jumps[i].contexts, at)) {
            next[run->jumps[i].to_word] |= run->jumps[i].to;
            touched |= 1u << run->jumps[i].to_word;
        }
    }
    return touched;
}

/* Only the words that have a live state cost anything. */
GPUCAP_INLINE int run_wide(const struct automaton_run *run)
{
    uint64_t states[AUTOMATON_WORDS];
    uint64_t next[AUTOMATON_WORDS];
    uint32_t last_word = run->last_state / 64;
    for (uint32_t i = 0; i <= last_word; i++)
        next[i] = 0;
    states[0] = 1;
    for (uint32_t at = run->from, live = 1; live; at++) {
        uint32_t touched = 0;
        for (; live; live &= live - 1) {
            uint32_t number = GPUCAP_LOWEST_BIT((uint64_t)live);
            touched |= run_follow(run, number, states[number], at, next);
        }
        if (touched >> last_word && next[last_word] >> run->last_state % 64)
            return 1;
        if (at == run->size)
            return 0;
        OPEN_NET_GLOBAL const uint64_t *takers = run->takers + run->text[at] * (last_word + 1);
        for (; touched; touched &= touched - 1) {
            uint32_t number = GPUCAP_LOWEST_BIT((uint64_t)touched);
            uint64_t taken = (next[number] & takers[number]) | (!number && at < run->until);
            states[number] = taken;
            next[number] = 0;
            live |= (uint32_t)(taken != 0) << number;
        }
    }
    return 0;
}

/* Whether it accepts a part of the payload that has a factor at `factor_at`; with UNBOUNDED, any
 * part. It stops as soon as no such match is under way. */
GPUCAP_INLINE int automaton_accepts(OPEN_NET_GLOBAL const struct table *table,
                                    struct automaton automaton, struct payload payload,
                                    uint32_t factor_at)
{
    OPEN_NET_GLOBAL const uint8_t *pool = TABLE_AT(uint8_t, table, table->regexes.pool_at);
    struct automaton_run run;
    run.words = TABLE_AT(struct automaton_word, pool, automaton.words_at);
    run.jumps = TABLE_AT(struct jump, pool, automaton.jumps_at);
    run.takers = TABLE_AT(uint64_t, pool, automaton.takers_at);
    run.text = payload.base + payload.start;
    run.size = payload.end - payload.start;
    run.last_state = automaton.state_count - 1u;
    if (run.size < automaton.least_bytes)
        return 0;
    run.from = run.size > automaton.back_bytes ? run.size - automaton.back_bytes : 0;
    run.until = automaton.is_anchored ? 0 : run.size - automaton.least_bytes;
    if (factor_at < run.until)
        run.until = factor_at;
    if (factor_at != UNBOUNDED && factor_at > automaton.lead_bytes &&
        factor_at - automaton.lead_bytes > run.from)
        run.from = factor_at - automaton.lead_bytes;
    return run.from <= run.until && (run.last_state < 64 ? run_narrow(&run) : run_wide(&run));
}

#endif
