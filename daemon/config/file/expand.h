/* Prepares a settings file for libconfig 1.5. That reads an included file by itself, tripping on a
 * byte order mark or a last comment and calling exit on a folder; and it wraps an integer that has
 * no "L" to 32 bits. So it is given one text, with the includes in place and an "L" on each. */
#pragma once

#include "base/file.h"

struct expansion {
    struct bytes text;
    size_t line_count;
    struct line_source {
        const char *path; /* one of `files` */
        unsigned line;
        const char *text; /* from the line's start, in one of `texts` */
    } * line_sources;
    struct paths files;
    struct paths texts;
};

/* On failure too, `files` has those that it tried, and the caller calls expansion_clear. */
int expansion_make(struct expansion *expansion, const char *path, struct error *error);
void expansion_clear(struct expansion *expansion);

/* "file:line" for a line of the text; for line 0, the settings file alone. The caller frees it. */
char *expansion_place(const struct expansion *expansion, unsigned line);

/* That line as the user wrote it, with all but ASCII spelled out. The caller frees it. */
char *expansion_quote(const struct expansion *expansion, unsigned line);
