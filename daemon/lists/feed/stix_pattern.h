/* The patterns of STIX 2.1 indicators. */
#pragma once

#include "lists/feed/feed.h"

/* Adds each alternative of the pattern that one packet can meet. The others are left out whole,
 * since a part of one would match too much. The context may be NULL. */
int stix_add_pattern(struct feed *feed, const char *pattern, uint32_t number,
                     const struct context *context);
