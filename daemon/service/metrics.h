/* The counters, served to Prometheus at /metrics from a thread of their own. */
#pragma once

#include <jansson.h>

#include "base/error.h"

struct metrics;

/* Returns once it is listening, or NULL. Its thread calls `snapshot` for each scrape, and takes
 * over the counters that this returns. */
struct metrics *metrics_start(const char *address, json_t *(*snapshot)(void *context),
                              void *context, struct error *error);

/* Once this returns, `snapshot` is not called again. Accepts NULL. */
void metrics_stop(struct metrics *metrics);
