#include "lists/regex/dfa.h"

#include <stdlib.h>
#include <string.h>

#include "lists/device/dfa.h"
#include "lists/regex/nfa_image.h"

#define SIDES (SIDE_LAST_NEWLINE + 1)

/* Bytes that the NFA cannot tell apart share a column. */
struct column {
    const uint64_t *takers;
    uint32_t side;
};

/* A state of the DFA is a subset: the NFA's states as words, and then the side that it has read.
 * The NFA's start is in all of them, so that a match can begin anywhere. */
struct determinizing {
    const struct nfa *nfa;
    size_t word_count;
    uint32_t sides[SIDES]; /* for each, the first that means the same to every assertion */
    uint64_t *takers;
    uint32_t column_count;
    struct column columns[256 + 2];

    uint32_t count;
    uint32_t most;
    uint64_t *subsets;
    uint32_t slot_mask;
    uint16_t *slots; /* states by their subsets' hashes, with linear probing; 0 is empty */
};

/* As what lies before a place; and for a byte, as what lies after one too. */
static bool sides_differ(const struct nfa *nfa, uint32_t one, uint32_t other)
{
    uint32_t differences = 0;
    for (const struct nfa_jump *each = nfa->jumps; each < nfa->jumps + nfa->jump_count; each++) {
        uint32_t contexts = each->jump.contexts;
        differences |= (contexts >> one ^ contexts >> other) & CONTEXTS_BEFORE(0);
        if (one != SIDE_EDGE)
            differences |= (contexts >> 4 * one ^ contexts >> 4 * other) & CONTEXTS_AFTER(0);
    }
    return differences;
}

static void merge_sides(struct determinizing *work)
{
    for (uint32_t side = SIDE_EDGE; side <= SIDE_OTHER; side++)
        work->sides[side] = sides_differ(work->nfa, side, SIDE_OTHER) ? side : SIDE_OTHER;
    work->sides[SIDE_LAST_NEWLINE] = work->sides[SIDE_NEWLINE];
}

static void find_columns(struct determinizing *work, struct dfa_head *head)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        struct column own = {work->takers + byte * work->word_count, work->sides[side_of(byte)]};
        uint32_t number = 0;
        while (number < work->column_count && (work->columns[number].side != own.side ||
                                               memcmp(work->columns[number].takers, own.takers,
                                                      work->word_count * sizeof *own.takers) != 0))
            number++;
        if (number == work->column_count)
            work->columns[work->column_count++] = own;
        head->columns[byte] = (uint8_t)number;
    }
    head->newline_column = (uint16_t)work->column_count;
    work->columns[work->column_count++] =
        (struct column){work->takers + '\n' * work->word_count, SIDE_LAST_NEWLINE};
    head->end_column = (uint16_t)work->column_count;
    work->columns[work->column_count++] = (struct column){.side = SIDE_EDGE};
}

static uint64_t *subset_of(const struct determinizing *work, uint32_t state)
{
    return work->subsets + state * (work->word_count + 1);
}

/* For those of the states that the column takes. The count passes the limit by one at most. */
static uint16_t find_state(struct determinizing *work, const struct states *states,
                           struct column column)
{
    if (work->count > work->most)
        return DFA_ACCEPTED;
    uint64_t *subset = subset_of(work, work->count);
    uint64_t hash = subset[work->word_count] = work->sides[column.side];
    for (size_t word = 0; word < work->word_count; word++) {
        subset[word] = (column.takers ? states->words[word] & column.takers[word] : 0) | !word;
        hash = table_hash(hash ^ subset[word]);
    }
    uint16_t *slot;
    while (*(slot = &work->slots[hash++ & work->slot_mask]) &&
           memcmp(subset_of(work, *slot), subset, (work->word_count + 1) * sizeof *subset) != 0)
        continue;
    if (!*slot)
        *slot = (uint16_t)work->count++;
    return (uint16_t)(*slot * work->column_count);
}

static void fill_row(struct determinizing *work, uint32_t state, uint16_t row[])
{
    const uint64_t *subset = subset_of(work, state);
    struct states states = {0};
    struct states next[SIDES];
    memcpy(states.words, subset, work->word_count * sizeof *subset);
    for (uint32_t side = 0; side < SIDES; side++)
        next[side] = nfa_follow(work->nfa, &states,
                                CONTEXTS_BEFORE(subset[work->word_count]) & CONTEXTS_AFTER(side));
    for (uint32_t i = 0; i < work->column_count; i++) {
        const struct states *followers = &next[work->columns[i].side];
        row[i] = states_have(followers, work->nfa->state_count - 1)
                     ? DFA_ACCEPTED
                     : find_state(work, followers, work->columns[i]);
    }
}

struct bytes dfa_image(const struct nfa *nfa, uint32_t cells_most)
{
    struct determinizing work = {nfa, nfa_word_count(nfa), .count = 1};
    struct dfa_head *head = must(calloc(1, sizeof *head + cells_most * sizeof(uint16_t)));
    work.takers = allocate(256 * work.word_count * sizeof *work.takers);
    nfa_list_takers(nfa, work.takers);
    merge_sides(&work);
    find_columns(&work, head);
    work.most = cells_most / work.column_count;
    work.subsets = must(malloc((work.most + 1) * (work.word_count + 1) * sizeof *work.subsets));
    while (work.slot_mask < 2 * work.most)
        work.slot_mask = 2 * work.slot_mask + 1;
    work.slots = must(calloc(work.slot_mask + 1, sizeof *work.slots));

    for (uint32_t side = SIDE_EDGE; side <= SIDE_OTHER; side++)
        head->starts[side] = find_state(&work, NULL, (struct column){.side = side});
    head->last_start = (uint16_t)((work.count - 1) * work.column_count);
    for (uint32_t state = 1; state < work.count && work.count <= work.most; state++)
        fill_row(&work, state, (uint16_t *)(head + 1) + state * work.column_count);
    free(work.takers);
    free(work.subsets);
    free(work.slots);
    if (work.count <= work.most)
        return (struct bytes){(char *)head,
                              sizeof *head + work.count * work.column_count * sizeof(uint16_t)};
    free(head);
    return (struct bytes){0};
}
