/* Reads a list's files, whatever their layouts. */
#pragma once

#include "config/settings.h"
#include "lists/lines.h"

/* Its failures are bad usage. `lines` starts as zeros, and the caller clears it either way. */
int lines_read(struct lines *lines, const struct paths *paths, enum list_kind kind,
               struct error *error);

/* Adds one file's text. */
int lines_read_text(struct lines *lines, const struct list_text *text, enum list_kind kind,
                    struct error *error);
