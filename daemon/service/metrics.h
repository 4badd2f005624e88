/* The counters, served to Prometheus at /metrics from a thread of their own. */
#pragma once

#include <jansson.h>

#include "base/error.h"

struct metrics;

/* Accepts "127.0.0.1:9464", "[::1]:9464", "localhost:9464", and ":9464" for every address. It
 * checks the form only, and its failure is bad usage. */
int metrics_check_address(const char *address, struct error *error);

/* Returns once it is listening, or NULL. Its thread calls `snapshot` for each scrape, and takes
 * over the counters that this returns. */
struct metrics *metrics_start(const char *address, json_t *(*snapshot)(void *context),
                              void *context, struct error *error);

/* Once this returns, `snapshot` is not called again. Accepts NULL. */
void metrics_stop(struct metrics *metrics);

/* Returns a listening socket that does not block, or -1. */
int metrics_listen(const char *address, struct error *error);
