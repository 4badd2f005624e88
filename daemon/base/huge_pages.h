/* Huge pages: those that the operator has reserved, and transparent ones. */
#pragma once

#include "base/common.h"

#define HUGE_PAGE_BYTES (2 * MIB)
#define ANY_NODE (-1)

/* How many bytes in pages of that size are free on a NUMA node, or on ANY_NODE. */
size_t huge_pages_free_bytes(int node, size_t page_bytes);

/* The file that holds the number of a node's 2 MiB pages. The caller frees it. */
char *huge_pages_setting(int node);

/* Maps `fd`, or with MAP_ANONYMOUS new memory, at the start of a huge page. NULL if it cannot. */
void *huge_pages_map_aligned(size_t size_bytes, int protection, int flags, int fd);

/* Has Linux put transparent huge pages under shared memory, if it can. Most hosts give such memory
 * none for MADV_HUGEPAGE. It must be aligned, and still all zeros. */
void huge_pages_collapse(volatile uint8_t *start, size_t size_bytes);

/* The node that this thread takes its memory from, or ANY_NODE. */
int preferred_node(void);
