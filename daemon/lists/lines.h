/* The entries of a list's files, as text. */
#pragma once

#include "base/file.h"
#include "lists/text.h"

#define LIST_MAX_FILES 256

struct line {
    uint32_t at; /* in the text, where a NUL follows it */
    uint32_t number;
    uint32_t size : 17;
    uint32_t kind : 4; /* an ENTRY_ value; 0 for a string or a regex */
    uint32_t file : 8;
    uint32_t has_context : 1; /* it follows that NUL */
};

/* What a feed says of an entry. */
enum context_field {
    CONTEXT_MALWARE,
    CONTEXT_DESCRIPTION,
    CONTEXT_CONFIDENCE,
    CONTEXT_FIELDS,
};

struct context {
    struct span fields[CONTEXT_FIELDS]; /* any may be empty */
};

/* It starts as zeros. */
struct lines {
    struct paths files;     /* that have been begun */
    struct paths summaries; /* of feeds, for the log once their entries have proved sound */
    char *path;             /* what messages call them all */
    char *text;
    size_t size;
    size_t capacity;
    struct line *items; /* entry n is item n - 1 */
    uint32_t count;
    bool is_feed; /* a file has had a layout other than one entry a line */
};

/* Entries then belong to that file. */
int lines_begin_file(struct lines *lines, const char *path, struct error *error);

/* The entry is at most LIST_LINE_MAX_BYTES. The context may be NULL. */
int lines_add(struct lines *lines, struct span entry, uint32_t number, unsigned kind,
              const struct context *context, struct error *error);
void lines_clear(struct lines *lines);

bool lines_are_same(const struct lines *one, const struct lines *other);

static inline const char *line_text(const struct lines *lines, const struct line *line)
{
    return lines->text + line->at;
}

static inline struct span line_span(const struct lines *lines, const struct line *line)
{
    return (struct span){line_text(lines, line), line->size};
}

static inline uint32_t line_entry(const struct lines *lines, const struct line *line)
{
    return (uint32_t)(line - lines->items) + 1;
}

struct context line_context(const struct lines *lines, const struct line *line);

/* With `line` in scope. */
#define FOR_EACH_LINE(lines)                                                                       \
    for (const struct line *line = (lines)->items; line && line < (lines)->items + (lines)->count; \
         line++)

/* Returns `PATH:LINE: "ENTRY"`, which the caller frees. */
char *line_describe(const struct lines *lines, const struct line *line);

/* Each fails with such a description, and then the complaint. */
int line_refuse(const struct lines *lines, const struct line *line, const char *complaint,
                struct error *error);
int text_refuse(const char *path, uint32_t number, struct span text, const char *complaint,
                struct error *error);
