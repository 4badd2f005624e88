/* The kernel's one-value files. Each takes a printf format that gives the path. */
#pragma once

#include "base/common.h"

/* In decimal, or after 0x in hex. */
int64_t sysfs_number(int64_t fallback, const char *format, ...) PRINTF_LIKE(2);

/* The last part of a symbolic link's target, or an empty text. */
void sysfs_link(char *name, size_t size, const char *format, ...) PRINTF_LIKE(3);

/* The last part of the first path that fits a glob, or an empty text. `name` may be NULL. Returns
 * whether there is one. */
bool sysfs_find(char *name, size_t size, const char *format, ...) PRINTF_LIKE(3);
