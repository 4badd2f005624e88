/* AWS Signature Version 4 for S3. libcurl's own will not do: Debian 13's signs a "%2B" in a query
 * as a space, and Amazon's continuation tokens have plus signs. */
#pragma once

#include <stddef.h>

#define SIGNATURE_TIME_FORMAT "%Y%m%dT%H%M%SZ"

struct s3_header {
    const char *name;  /* in lower case */
    const char *value; /* NULL to leave the header out */
};

/* Each part is signed as it stands, so it must be in the canonical form already. */
struct s3_message {
    const char *method;
    const char *path;
    const char *query;
    const struct s3_header *headers; /* in the order of their names */
    size_t header_count;
    const char *body_sha256;
    const char *time; /* UTC, in SIGNATURE_TIME_FORMAT */
    const char *region;
};

/* The caller frees both. The second is the value of the Authorization header. */
char *s3_sha256_hex(const void *data, size_t size);
char *s3_authorization(const struct s3_message *message, const char *key_id, const char *secret);
