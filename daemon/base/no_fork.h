/* Memory that a fork leaves alone. A reload forks to compile, after which the first write to any
 * other page faults, and waits for as long as the fork takes: more than a NIC's ring holds. */
#pragma once

#include "base/huge_pages.h"

/* Zeros, which take memory only once they are touched, and in huge pages if there are many.
 * Returns NULL, with errno, on failure. */
void *no_fork_map(size_t size_bytes);

/* The same on the terms of `allocate`. */
void *no_fork_allocate(size_t size_bytes);

/* For either. Accepts NULL. */
void no_fork_unmap(void *memory, size_t size_bytes);

/* Makes a call whose stack is such memory. It must not fork. Not for the main thread. */
void no_fork_call(void (*function)(void *), void *argument);
