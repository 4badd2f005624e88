/* The text of one of a list's files, and its lines. All failures are bad usage. */
#pragma once

#include <string.h>

#include "base/error.h"

#define LIST_MAX_BYTES GIB
#define LIST_LINE_MAX_BYTES (64 * KIB)

struct list_text {
    const char *path;
    char *data; /* uncompressed; it has a NUL at its end, and no other */
    size_t size;
};

/* The path must outlive it. The caller frees the data either way. */
int list_text_read(struct list_text *text, const char *path, struct error *error);

/* A piece of text, which need not end with a NUL. */
struct span {
    const char *at;
    size_t size;
};

/* It starts as zeros. */
struct line_cursor {
    size_t next;
    uint32_t number;
    struct span line; /* without its end, or a byte order mark */
};

/* Returns whether there is another line. One ends at LF, CRLF or CR. */
bool list_text_next(const struct list_text *text, struct line_cursor *cursor);

/* Fails if a line is over the limit. */
int list_text_check_lines(const struct list_text *text, struct error *error);

struct span span_of(const char *text);

/* Without its first `size` bytes, which it must have. */
static inline struct span span_after(struct span span, size_t size)
{
    return (struct span){span.at + size, span.size - size};
}

/* For a few characters, a call of strchr takes several times as long. */
static inline bool is_one_of(char character, const char *characters)
{
    while (*characters && *characters != character)
        characters++;
    return *characters;
}

/* Without any of those characters at either end. */
static inline struct span span_trim(struct span span, const char *characters)
{
    while (span.size && is_one_of(span.at[span.size - 1], characters))
        span.size--;
    for (; span.size && is_one_of(*span.at, characters); span.size--)
        span.at++;
    return span;
}

/* These three ignore the case of letters. */
bool span_is(struct span span, const char *text);
static inline bool span_starts(struct span span, const char *text)
{
    return span.size >= strlen(text) && strncasecmp(span.at, text, strlen(text)) == 0;
}

bool span_ends(struct span span, const char *text);

/* Takes off and returns what lies before the first of the separators, and takes that off too. */
struct span span_cut(struct span *span, const char *separators);

bool span_has(struct span span, const char *text);

/* The most of its bytes, up to `most`, that end where a UTF-8 character does. */
size_t span_fit(struct span span, size_t most);
