/* A list's file, plain or compressed with gzip. Every byte of a compressed one must belong to a
 * member whose checksum is right, or be zeros that pad it. All failures are bad usage. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct list_source;

/* The path must outlive it. NULL on failure. */
struct list_source *list_source_open(const char *path, struct error *error);
void list_source_close(struct list_source *source);

/* Returns how many bytes of text it gave: 0 at the end, and -1 on failure. */
ssize_t list_source_read(struct list_source *source, char *to, size_t size, struct error *error);
