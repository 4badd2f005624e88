/* Signed requests to S3, through libcurl. The AWS_* variables say where that is. */
#pragma once

#include <stdatomic.h>
#include <time.h>

#include "base/file.h"
#include "config/bucket.h"

#define S3_ID_HEADER "x-amz-meta-gpucap-id"

/* What all the threads that use a bucket share. */
struct s3 {
    struct bucket_place place;
    bool (*is_cancelled)(void *context); /* any thread; asked each second at least */
    void *context;
    _Atomic uint64_t received_bytes;
    atomic_uint unanswered; /* requests in a row */
};

/* One thread's. */
struct s3_client;

struct s3_request {
    const char *method;
    const char *key;   /* after the prefix; NULL for the bucket itself */
    const char *query; /* escaped, in order, and each with its "=", as it is signed; or NULL */
    const char *id;    /* for S3_ID_HEADER, or NULL */
    bool is_exclusive; /* it fails with 412 if the object exists */
    const void *body;
    size_t body_bytes;
    uint64_t offset; /* these two ask for a range, unless the size is 0 */
    size_t size_bytes;
};

struct s3_reply {
    long status; /* 0 if there was none */
    struct bytes body;
    char etag[256];
    char id[64];
    /* In seconds since 1970, or -1. The second is when a lifecycle rule may delete it. */
    time_t modified;
    time_t expiry;
};

/* Fails if the variables are missing or malformed. */
int s3_check(struct error *error);

/* After that check. */
struct s3_client *s3_client_new(struct s3 *s3);
void s3_client_free(struct s3_client *client);
struct s3 *s3_of(const struct s3_client *client);

/* Tries a few times if that may help. It fails unless the status is 2xx, with a text that does not
 * name the key. The caller frees the reply's body in any case. */
int s3_ask(struct s3_client *client, const struct s3_request *request, struct s3_reply *reply,
           struct error *error);

/* For a query. The caller frees these three. The second is of the prefix and the key. */
char *s3_escape(const char *text);
char *s3_escape_key(const struct s3 *s3, const char *key);
char *s3_url(const struct s3 *s3, const char *key);
