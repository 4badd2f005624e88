/* A place in an object store, such as "s3://bucket/prefix", and a sensor's name there. */
#pragma once

#include "base/error.h"

#define BUCKET_SCHEME "s3://"
#define BUCKET_PREFIX_MOST_BYTES 512
#define SENSOR_MOST_BYTES 253
/* These need no escape in a key. */
#define BUCKET_PLAIN_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

struct bucket_place {
    char name[64];
    char prefix[BUCKET_PREFIX_MOST_BYTES + 2]; /* empty, or with a slash at its end */
};

bool bucket_is_named(const char *text);
int bucket_parse(const char *text, struct bucket_place *place, struct error *error);

/* Replaces each byte that is not plain. */
void bucket_make_plain(char *name);

int sensor_check(const char *name, struct error *error);

/* This host's name, made fit to be a sensor's. The caller frees it. */
char *sensor_default(void);
