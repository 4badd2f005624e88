/* Compiles regexes into what a GPU searches with: an automaton for each, and their prefilter. */
#pragma once

#include "lists/builder.h"

#define DFAS_MAX_BYTES (256 * MIB)

/* Each regex may have an equal share of `dfa_bytes` for a DFA, so that none is slow for coming
 * late. `doubts` gets, for each, NULL if its automaton is exact, or else why not, in words that can
 * follow "because". */
void regexes_compile(struct table_builder *builder, char *const regexes[], uint32_t count,
                     size_t dfa_bytes, const char *doubts[]);
