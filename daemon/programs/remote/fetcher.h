/* Fetches the planned ranges of objects, several at once and a little ahead of their turns, and
 * verifies them. */
#pragma once

#include "capture/input/stream.h"
#include "capture/upload/manifest.h"
#include "programs/remote/inventory.h"

struct remote_file {
    struct remote remote;
    const struct object *object;
    struct manifest manifest;
    bool has_checks; /* if not, they are filled in, and then verified by the object's name */

    /* The fetcher's. */
    struct fetcher *fetcher;
    struct chunk_of_file *chunks;
    size_t chunk_count;
    size_t next_chunk;
};

struct fetcher;

/* Each input file has ranges, and the `remote` of a remote_file, whose functions it sets. Those are
 * for the calling thread. */
struct fetcher *fetcher_start(struct s3 *s3, const struct input_file *const files[], size_t count);

/* Accepts NULL. */
void fetcher_free(struct fetcher *fetcher);
