/* The keys in a bucket, page by page. */
#pragma once

#include "s3/client.h"

/* Keys are those after the place's prefix. Returns whether more are wanted. */
typedef bool s3_listener(void *context, const char *key, uint64_t size_bytes);

struct s3_listing {
    const char *prefix;
    const char *after; /* or NULL */
    bool only_folders; /* it gives the prefixes up to the next slash */
    s3_listener *listener;
    void *context;
};

/* In the order of their bytes. */
int s3_list(struct s3_client *client, const struct s3_listing *listing, struct error *error);
