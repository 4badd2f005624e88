/* Lays an NFA out as lists/device/nfa.h runs it. */
#pragma once

#include "base/file.h"
#include "lists/regex/nfa.h"

/* The caller frees it. */
struct bytes nfa_image(const struct nfa *nfa);

/* Fills in, for each byte, the words of the states that take it. They start as zeros. */
void nfa_list_takers(const struct nfa *nfa, uint64_t takers[]);
