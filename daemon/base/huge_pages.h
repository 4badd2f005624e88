/* The huge pages that the operator has reserved. */
#pragma once

#include "base/common.h"

#define HUGE_PAGE_BYTES (2 * MIB)
#define ANY_NODE (-1)

/* How many bytes in pages of that size are free on a NUMA node, or on ANY_NODE. */
size_t huge_pages_free_bytes(int node, size_t page_bytes);

/* The file that holds the number of a node's 2 MiB pages. The caller frees it. */
char *huge_pages_setting(int node);

/* The node that this thread takes its memory from, or ANY_NODE. */
int preferred_node(void);
