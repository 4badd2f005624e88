/* Makes a DFA of an NFA by the subset construction, laid out as lists/device/dfa.h runs it. */
#pragma once

#include "base/file.h"
#include "lists/regex/nfa.h"

#define DFA_CELLS_MOST 65536

/* The caller frees it. It is empty if its table would need more cells. */
struct bytes dfa_image(const struct nfa *nfa, uint32_t cells_most);
