/* Makes an object, in parts if it is large, and never in the place of another. */
#pragma once

#include "s3/client.h"

/* The start of a file, and then some bytes. */
struct s3_content {
    int fd;
    uint64_t file_bytes;
    struct bytes rest;
    const char *id; /* the same for the same content; the object keeps it */
};

/* Returns 1 if the store shows that it has that content there, and otherwise 0. `*is_hidden` says
 * whether it has refused to tell. */
int s3_has(struct s3_client *client, const char *key, const struct s3_content *content,
           bool *is_hidden, struct error *error);

/* Returns 1 once the store has that content there, whether or not it had before, and 0 if another
 * object has the key. */
int s3_put(struct s3_client *client, const char *key, const struct s3_content *content,
           struct error *error);
