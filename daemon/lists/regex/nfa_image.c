#include "lists/regex/nfa_image.h"

void nfa_list_takers(const struct nfa *nfa, uint64_t takers[])
{
    size_t word_count = nfa_word_count(nfa);
    for (uint32_t state = 1; state + 1 < nfa->state_count; state++) {
        uint64_t bit = UINT64_C(1) << state % 64;
        for (size_t i = 0; i < CLASS_BYTES; i++)
            for (uint64_t bits = nfa->classes[state]->bits[i]; bits;)
                takers[(8 * i + take_lowest_bit(&bits)) * word_count + state / 64] |= bit;
    }
}

struct bytes nfa_image(const struct nfa *nfa)
{
    size_t word_count = nfa_word_count(nfa);
    struct nfa_head head = {nfa->state_count - 1, .words_at = sizeof head};
    head.jumps_at = (uint32_t)(head.words_at + word_count * sizeof(struct nfa_word));
    head.takers_at = (uint32_t)(head.jumps_at + nfa->jump_count * sizeof(struct jump));
    struct bytes image = {.size = head.takers_at + 256 * word_count * sizeof(uint64_t)};
    image.data = allocate(image.size);
    *(struct nfa_head *)image.data = head;

    struct jump *jumps = (struct jump *)(image.data + head.jumps_at);
    uint32_t stored = 0;
    for (uint32_t number = 0; number < word_count; number++) {
        struct nfa_word *word = (struct nfa_word *)(image.data + head.words_at) + number;
        *word = (struct nfa_word){nfa->shifting.words[number], nfa->looping.words[number],
                                  .first_jump = stored};
        for (const struct nfa_jump *each = nfa->jumps; each < nfa->jumps + nfa->jump_count;
             each++) {
            if (each->from_word == number) {
                word->jumping |= each->jump.from;
                jumps[stored++] = each->jump;
            }
        }
        word->end_jump = stored;
    }
    nfa_list_takers(nfa, (uint64_t *)(image.data + head.takers_at));
    return image;
}
