#include "lists/regex/compile.h"

#include <assert.h>
#include <stdlib.h>

#include "block/layout.h"
#include "lists/device/regexes.h"
#include "lists/regex/automata.h"
#include "lists/regex/prefilter.h"

static_assert(MAX_REGEXES <= 32 * REGEX_WORDS_MOST && MAX_REGEXES < REGEX_UNSURE, "room for each");
static_assert(MAX_REGEXES <= 1 << HIT_REGEX_BITS && MAX_PACKET_BYTES <= 1 << (32 - HIT_REGEX_BITS),
              "a hit can name any regex and any place");

struct compiling {
    bool nocase;
    void *known;
    FILE *pool;
    struct prefilter *prefilter;
    struct nfa nfa;
};

static const char *compile(struct compiling *compiling, const char *regex, uint32_t number,
                           struct automaton *automaton)
{
    struct nfa *nfa = &compiling->nfa;
    struct tree tree = syntax_parse(regex, compiling->nocase, &compiling->known);
    const char *doubt = nfa_build(nfa, tree.root);
    struct ends ends = ends_of(nfa);
    struct factors factors = factors_of(tree.root);
    prefilter_add(compiling->prefilter, number, &ends, &factors);
    if ((size_t)ftell(compiling->pool) + automaton_bytes(nfa) > AUTOMATA_MAX_MIB * MIB) {
        nfa_build_trivial(nfa);
        doubt = "the list's automata have reached " TEXT_OF(AUTOMATA_MAX_MIB) " MiB";
    }
    doubt = tree.doubt ? tree.doubt : doubt;

    *automaton = automaton_store(compiling->pool, nfa);
    automaton->least_bytes = tree.root->least_bytes;
    automaton->lead_bytes = factors.lead_bytes;
    automaton->back_bytes = ends.tail.is_anchored ? bytes_sum(tree.root->most_bytes, 1) : UNBOUNDED;
    automaton->is_anchored = ends.head.is_anchored;
    automaton->is_exact = !doubt;
    free(factors.items);
    free(tree.root);
    return doubt;
}

void regexes_compile(struct table_builder *builder, char *const regexes[], uint32_t count,
                     const char *doubts[])
{
    struct bytes pool;
    struct automaton *automata = allocate(count * sizeof *automata);
    struct compiling *compiling = allocate(sizeof *compiling);
    compiling->nocase = builder->nocase;
    compiling->pool = must(open_memstream(&pool.data, &pool.size));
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
