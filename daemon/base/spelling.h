/* How far a word that was typed is from one that is known. */
#pragma once

#include <stddef.h>

/* The letters to add, remove, replace or swap, whatever their case. Only the start of a very long
 * word counts. */
size_t spelling_distance(const char *typed, const char *known);
