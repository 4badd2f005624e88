/* Points in time as people type them. */
#pragma once

#include "base/error.h"

/* ISO 8601, in local time unless it has a zone; a time of today; seconds since 1970; "now"; or a
 * time ago, such as "-15m". `what` names the option in the message. */
int parse_moment(const char *what, const char *text, uint64_t now_ns, uint64_t *moment_ns,
                 struct error *error);

/* ISO 8601 in UTC, to the millisecond. The caller frees it. */
char *moment_text(uint64_t moment_ns);
