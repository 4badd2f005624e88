/* Large tables that are read at random, in huge pages where the system grants them. */
#pragma once

#include "base/common.h"

#define HUGE_PAGE_BYTES (2 * MIB)

/* Zeros, which take memory only once they are touched. Returns NULL, with errno, on failure. */
void *huge_map(size_t size_bytes);

/* Accepts NULL. */
void huge_unmap(void *memory, size_t size_bytes);
