/* Runs a regex's position automaton, with a bit for each state.
 *
 * A state stands for one byte class of the regex, with counted repeats written out, so its size
 * never multiplies as a DFA's can. Most states lead only to the next or to themselves, which a
 * shift and a mask do for 64 at once. The other transitions are jumps. A byte costs at most a step
 * for each word and each jump. */
#ifndef GPUCAP_DEVICE_NFA_H
#define GPUCAP_DEVICE_NFA_H

#include "lists/device/run.h"

#define NFA_WORDS 32
#define NFA_JUMPS 512

/* Any of these states of one word leads to all of those of another. */
struct jump {
    uint64_t from;
    uint64_t to;
    uint32_t contexts;
    uint32_t to_word;
};

struct nfa_word {
    uint64_t shifting; /* the states that lead to the next */
    uint64_t looping;
    uint64_t jumping;
    uint32_t first_jump;
    uint32_t end_jump;
};

/* The first state is the start and the last accepts. Neither takes a byte. */
struct nfa_head {
    uint32_t last_state;
    uint32_t words_at; /* these three are offsets from here */
    uint32_t jumps_at;
    uint32_t takers_at; /* for each byte, the words of the states whose class has it */
};

struct nfa_run {
    OPEN_NET_GLOBAL const struct nfa_word *words;
    OPEN_NET_GLOBAL const struct jump *jumps;
    OPEN_NET_GLOBAL const uint64_t *takers;
    uint32_t last_state;
    struct run_range range;
};

GPUCAP_INLINE int run_may_jump(const struct nfa_run *run, uint32_t contexts, uint32_t at)
{
    return contexts == ALL_CONTEXTS ||
           contexts_have(contexts, side_before(run->range, at), side_after(run->range, at));
}

/* For an automaton of one word, which stays in registers. */
GPUCAP_INLINE int run_narrow(const struct nfa_run *run)
{
    struct nfa_word word = run->words[0];
    uint64_t accepting = 1ul << run->last_state;
    uint64_t states = 1;
    for (uint32_t at = run->range.from; states; at++) {
        uint64_t next = (states & word.shifting) << 1 | (states & word.looping);
        if (states & word.jumping)
            for (uint32_t i = 0; i < word.end_jump; i++)
                if ((states & run->jumps[i].from) && run_may_jump(run, run->jumps[i].contexts, at))
                    next |= run->jumps[i].to;
        if ((next & accepting) || at == run->range.size)
            return (next & accepting) != 0;
        states = (next & run->takers[run->range.text[at]]) | (at < run->range.until);
    }
    return 0;
}

/* Adds to `next` what one word's states lead to, and returns a bit for each word that it touched.
 */
GPUCAP_INLINE uint32_t run_follow(const struct nfa_run *run, uint32_t number, uint64_t states,
                                  uint32_t at, uint64_t *next)
{
    struct nfa_word word = run->words[number];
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
GPUCAP_INLINE int run_wide(const struct nfa_run *run)
{
    uint64_t states[NFA_WORDS];
    uint64_t next[NFA_WORDS];
    uint32_t last_word = run->last_state / 64;
    for (uint32_t i = 0; i <= last_word; i++)
        next[i] = 0;
    states[0] = 1;
    for (uint32_t at = run->range.from, live = 1; live; at++) {
        uint32_t touched = 0;
        for (; live; live &= live - 1) {
            uint32_t number = GPUCAP_LOWEST_BIT((uint64_t)live);
            touched |= run_follow(run, number, states[number], at, next);
        }
        if (touched >> last_word && next[last_word] >> run->last_state % 64)
            return 1;
        if (at == run->range.size)
            return 0;
        OPEN_NET_GLOBAL const uint64_t *takers =
            run->takers + run->range.text[at] * (last_word + 1);
        for (; touched; touched &= touched - 1) {
            uint32_t number = GPUCAP_LOWEST_BIT((uint64_t)touched);
            uint64_t taken = (next[number] & takers[number]) | (!number && at < run->range.until);
            states[number] = taken;
            next[number] = 0;
            live |= (uint32_t)(taken != 0) << number;
        }
    }
    return 0;
}

GPUCAP_INLINE int nfa_accepts(OPEN_NET_GLOBAL const struct nfa_head *head, struct run_range range)
{
    struct nfa_run run = {TABLE_AT(struct nfa_word, head, head->words_at),
                          TABLE_AT(struct jump, head, head->jumps_at),
                          TABLE_AT(uint64_t, head, head->takers_at), head->last_state, range};
    return run.last_state < 64 ? run_narrow(&run) : run_wide(&run);
}

#endif
