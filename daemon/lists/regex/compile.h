/* Compiles regexes into what a GPU searches with: an automaton for each, and their prefilter. */
#pragma once

#include "lists/builder.h"

/* `doubts` gets, for each regex, NULL if its automaton is exact, or else why not, in words that can
 * follow "because". */
void regexes_compile(struct table_builder *builder, char *const regexes[], uint32_t count,
                     const char *doubts[]);
