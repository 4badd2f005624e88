/* Searches lists on the CPU, for any back end. */
#pragma once

#include "worker/backend.h"

enum narrow_scope {
    NARROW_ALL,
    NARROW_FALLBACKS, /* a device has searched, and left its results for regexes in the entries */
};

/* A block of a batch, on one of the threads. */
struct narrow_block {
    unsigned thread;
    const struct batch *batch;
    uint32_t number;
    const uint8_t *arena;
    uint8_t *results; /* the batch's */
    uint16_t *marks;  /* its packets', with NARROW_ALL; see block/undecoded.h */
};

int narrow_open(const struct load *load, enum narrow_scope scope, unsigned thread_count,
                struct error *error);
void narrow_close(void);

/* The rules for which there is something to search. */
uint64_t narrow_rules(void);

/* Returns those of a packet's rules that it still meets, and sets its entries. */
uint64_t narrow(const struct narrow_block *block, uint32_t index, uint64_t rules);
