/* Stores the regexes' automata, as lists/device/automaton.h runs them. */
#pragma once

#include <stdio.h>

#include "lists/regex/nfa.h"

#define AUTOMATA_MAX_MIB 256

/* What it would add to the pool. */
size_t automaton_bytes(const struct nfa *nfa);

/* Appends its arrays to the pool. The caller fills in what is not about those. */
struct automaton automaton_store(FILE *pool, const struct nfa *nfa);
