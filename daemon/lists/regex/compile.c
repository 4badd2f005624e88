#include "lists/regex/compile.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "block/layout.h"
#include "lists/device/regexes.h"
#include "lists/regex/dfa.h"
#include "lists/regex/nfa_image.h"
#include "lists/regex/prefilter.h"

#define NFAS_MAX_MIB 256

static_assert(MAX_REGEXES <= 32 * REGEX_WORDS_MOST && MAX_REGEXES < REGEX_UNSURE, "room for each");
static_assert(MAX_REGEXES <= 1 << HIT_REGEX_BITS && MAX_PACKET_BYTES <= 1 << (32 - HIT_REGEX_BITS),
              "a hit can name any regex and any place");

struct compiling {
    bool nocase;
    void *known;
    FILE *pool;
    uint32_t dfa_cells_most;
    size_t nfa_bytes;
    struct prefilter *prefilter;
    struct nfa nfa;
};

/* Returns false if there is no room for it. */
static bool store(struct compiling *compiling, struct automaton *automaton)
{
    struct bytes image = dfa_image(&compiling->nfa, compiling->dfa_cells_most);
    automaton->is_dfa = image.size != 0;
    if (!automaton->is_dfa) {
        if (compiling->nfa_bytes >= NFAS_MAX_MIB * MIB)
            return false;
        image = nfa_image(&compiling->nfa);
        compiling->nfa_bytes += image.size;
    }
    automaton->head_at = (uint32_t)ftell(compiling->pool);
    fwrite(image.data, 1, image.size, compiling->pool);
    fwrite((char[CACHE_LINE]){0}, 1, -image.size % CACHE_LINE, compiling->pool);
    free(image.data);
    return true;
}

static const char *compile(struct compiling *compiling, const char *regex, uint32_t number,
                           struct automaton *automaton)
{
    struct nfa *nfa = &compiling->nfa;
    struct tree tree = syntax_parse(regex, compiling->nocase, &compiling->known);
    const char *doubt = nfa_build(nfa, tree.root);
    struct ends ends = ends_of(nfa);
    automaton->lead_bytes = prefilter_add(compiling->prefilter, number, tree.root, &ends);
    while (!store(compiling, automaton)) {
        nfa_build_trivial(nfa);
        doubt = "the list's NFAs have reached " TEXT_OF(NFAS_MAX_MIB) " MiB";
    }
    doubt = tree.doubt ? tree.doubt : doubt;

    automaton->least_bytes = tree.root->least_bytes;
    automaton->back_bytes = ends.tail.is_anchored ? bytes_sum(tree.root->most_bytes, 1) : UNBOUNDED;
    automaton->is_anchored = ends.head.is_anchored;
    automaton->is_exact = !doubt;
    free(tree.root);
    return doubt;
}

void regexes_compile(struct table_builder *builder, char *const regexes[], uint32_t count,
                     size_t dfa_bytes, const char *doubts[])
{
    struct bytes pool;
    struct automaton *automata = allocate(count * sizeof *automata);
    struct compiling *compiling = allocate(sizeof *compiling);
    compiling->nocase = builder->nocase;
    compiling->pool = must(open_memstream(&pool.data, &pool.size));
    compiling->dfa_cells_most =
        (uint32_t)MIN(dfa_bytes / sizeof(uint16_t) / MAX(count, 1), DFA_CELLS_MOST);
    compiling->prefilter = prefilter_new(count);
    for (uint32_t i = 0; i < count; i++)
        doubts[i] = compile(compiling, regexes[i], i, &automata[i]);
    fclose(compiling->pool);
    classes_forget(compiling->known);

    prefilter_finish(compiling->prefilter, builder);
    uint64_t automata_at = builder_add(builder, automata, count * sizeof *automata);
    uint64_t pool_at = builder_add(builder, pool.data, pool.size);
    builder->table->regexes.automata_at = automata_at;
    builder->table->regexes.pool_at = pool_at;
    free(pool.data);
    free(automata);
    free(compiling);
}
