#include "lists/regex/automata.h"

#include <stdlib.h>

size_t automaton_bytes(const struct nfa *nfa)
{
    return nfa_word_count(nfa) * (sizeof(struct automaton_word) + 256 * sizeof(uint64_t)) +
           nfa->jump_count * sizeof(struct jump);
}

/* So that a few neighbouring bytes' words are one read of memory. */
static uint32_t next_place(FILE *pool)
{
    while (ftell(pool) % sizeof(struct automaton_word))
        fputc(0, pool);
    return (uint32_t)ftell(pool);
}

static void store_takers(FILE *pool, const struct nfa *nfa)
{
    size_t word_count = nfa_word_count(nfa);
    uint64_t *takers = allocate(256 * word_count * sizeof *takers);
    for (uint32_t state = 1; state + 1 < nfa->state_count; state++)
        for (size_t i = 0; i < CLASS_BYTES; i++)
            for (uint64_t bits = nfa->classes[state]->bits[i]; bits;)
                takers[(8 * i + take_lowest_bit(&bits)) * word_count + state / 64] |= UINT64_C(1)
                                                                                      << state % 64;
    fwrite(takers, sizeof *takers, 256 * word_count, pool);
    free(takers);
}

struct automaton automaton_store(FILE *pool, const struct nfa *nfa)
{
    struct automaton automaton = {.jumps_at = next_place(pool),
                                  .state_count = (uint16_t)nfa->state_count};
    struct automaton_word words[AUTOMATON_WORDS];
    uint32_t stored = 0;
    for (uint32_t number = 0; number < nfa_word_count(nfa); number++) {
        struct automaton_word *word = &words[number];
        *word = (struct automaton_word){nfa->shifting.words[number], nfa->looping.words[number],
                                        .first_jump = stored};
        for (const struct nfa_jump *each = nfa->jumps; each < nfa->jumps + nfa->jump_count;
             each++) {
            if (each->from_word != number)
                continue;
            word->jumping |= each->jump.from;
            fwrite(&each->jump, sizeof each->jump, 1, pool);
            stored++;
        }
        word->end_jump = stored;
    }
    automaton.words_at = next_place(pool);
    fwrite(words, sizeof *words, nfa_word_count(nfa), pool);
    automaton.takers_at = next_place(pool);
    store_takers(pool, nfa);
    return automaton;
}
