/* Lines of gpucap's events or of Suricata's EVE log. */
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "programs/client/search.h"

/* It starts as zeros, but for the file. The owner frees the buffer. */
struct alert_lines {
    FILE *file;
    size_t number;
    char *buffer;
};

/* Returns 1 with a line that has no spaces before it, and 0 at the end. A line that is no text
 * fails, and the next call goes on after it. */
int alert_lines_next(struct alert_lines *lines, const char **line, struct error *error);

/* Returns NULL on failure. */
json_t *alert_parse(const char *line, struct error *error);

/* Whether it is Suricata's, and of another type. */
bool alert_is_other_record(const json_t *event);

/* As flow_name_parse reads it. The caller frees it. Returns NULL on failure. */
char *alert_flow(json_t *event, struct error *error);

/* Adds the conversations of a file's events and alerts; "-" is standard input. A bad line is
 * reported and counted. */
int alerts_read(const char *path, struct search *search, struct error *error);
