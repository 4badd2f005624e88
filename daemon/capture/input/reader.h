/* Capture files or pipes as a source. It waits for room, and keeps each file's own order. */
#pragma once

#include "base/file.h"
#include "block/source.h"
#include "capture/input/catalog.h"

struct reader;

/* "-" is standard input. The paths must outlive it. Returns NULL on failure. */
struct reader *reader_open(const struct paths *paths, bool in_turn, struct error *error);
void reader_free(struct reader *reader);

struct source *reader_source(struct reader *reader);

/* For the main thread until receiving starts, and then for the receive thread. */
const struct catalog *reader_catalog(const struct reader *reader);

/* pcapng may bring another kind of link at any point. The receive thread calls this before it
 * passes on the first such packet, and ends if that fails. */
void reader_on_new_link(struct reader *reader, int (*adapt)(void *context, struct error *error),
                        void *context);

/* See merger_progress. */
double reader_progress(const struct reader *reader);
