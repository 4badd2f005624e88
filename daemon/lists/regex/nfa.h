/* Builds a regex's position automaton (Glushkov's construction), with assertions as conditions on
 * its transitions. lists/device/nfa.h says how it runs. */
#pragma once

#include "lists/device/nfa.h"
#include "lists/regex/syntax.h"

#define NFA_STATES_MOST (64 * NFA_WORDS)

struct states {
    uint64_t words[NFA_WORDS];
};

struct nfa {
    uint32_t state_count;
    const struct byte_class *classes[NFA_STATES_MOST]; /* the tree's; NULL for the first and last */
    struct states shifting;
    struct states looping;
    uint32_t jump_count;
    struct nfa_jump {
        uint32_t from_word;
        struct jump jump;
    } jumps[NFA_JUMPS];
};

/* Returns NULL if the automaton matches just what the tree does. Otherwise it has had to loosen
 * the repeats or to accept everything, and returns why, as a tree's doubt. */
const char *nfa_build(struct nfa *nfa, const struct node *root);

/* One that accepts every payload. */
void nfa_build_trivial(struct nfa *nfa);

/* The states that follow these, in any of the contexts. */
struct states nfa_follow(const struct nfa *nfa, const struct states *states, uint32_t contexts);

static inline uint32_t nfa_word_count(const struct nfa *nfa)
{
    return (nfa->state_count + 63) / 64;
}

static inline bool states_have(const struct states *states, uint32_t state)
{
    return states->words[state / 64] >> state % 64 & 1;
}

static inline void states_add(struct states *states, uint32_t state)
{
    states->words[state / 64] |= UINT64_C(1) << state % 64;
}
