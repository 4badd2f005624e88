#include "config/bucket.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

bool bucket_is_named(const char *text)
{
    return strncmp(text, BUCKET_SCHEME, strlen(BUCKET_SCHEME)) == 0;
}

/* HTTP would take these for steps in a path. */
static bool is_only_dots(const char *text, size_t size)
{
    return size <= 2 && strspn(text, ".") >= size;
}

int bucket_parse(const char *text, struct bucket_place *place, struct error *error)
{
    const char *name = bucket_is_named(text) ? text + strlen(BUCKET_SCHEME) : "";
    size_t size = strspn(name, BUCKET_PLAIN_BYTES);
    /* It is not repeated, since it may have a password in it. */
    if (size < 3 || size >= sizeof place->name || (name[size] && name[size] != '/'))
        return fail_usage(error, "a place in S3 is like s3://bucket/prefix");
    const char *prefix = name + size + !!name[size];
    if (strlen(prefix) > BUCKET_PREFIX_MOST_BYTES)
        return fail_usage(error, "a prefix can have at most %d bytes", BUCKET_PREFIX_MOST_BYTES);
    for (const char *at = prefix; *at; at++)
        if (iscntrl((unsigned char)*at) ||
            ((at == prefix || at[-1] == '/') && is_only_dots(at, strcspn(at, "/"))))
            return fail_usage(error,
                              "the prefix \"%s\" has a control character, or a part that is "
                              "empty, \".\" or \"..\"",
                              prefix);
    snprintf(place->name, sizeof place->name, "%.*s", (int)size, name);
    snprintf(place->prefix, sizeof place->prefix, "%s%s", prefix,
             *prefix && prefix[strlen(prefix) - 1] != '/' ? "/" : "");
    return 0;
}

int sensor_check(const char *name, struct error *error)
{
    size_t size = strlen(name);
    return size <= SENSOR_MOST_BYTES && strspn(name, BUCKET_PLAIN_BYTES) == size &&
                   !is_only_dots(name, size)
               ? 0
               : fail_usage(error,
                            "a sensor's name has from 1 to %d letters, digits, \".\", \"_\" "
                            "and \"-\", unlike \"%s\"",
                            SENSOR_MOST_BYTES, name);
}

void bucket_make_plain(char *name)
{
    while (*(name += strspn(name, BUCKET_PLAIN_BYTES)))
        *name = '_';
}

char *sensor_default(void)
{
    char name[SENSOR_MOST_BYTES + 1] = "";
    gethostname(name, sizeof name - 1);
    bucket_make_plain(name);
    return text_copy(is_only_dots(name, strlen(name)) ? "localhost" : name);
}
