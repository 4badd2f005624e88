/* The paths that a capture with `upload` has written to. Each is a file in the service's state
 * folder, which no change to the settings moves. docs/uploads.md has the format.
 *
 * Whoever is in charge of a path holds a shared lock on its record. */
#pragma once

#include <stdio.h>

#include "config/capture.h"

struct path_record {
    char *file;
    char *capture_name;
    char *pattern;
    char *settings_path;
    char *upload;
    char *sensor;
    uint64_t since_ns; /* when the capture last took it */
    uint64_t until_ns; /* when it was last known to have it */
    bool has_command;  /* which may have repacked its files */
    bool has_stripes;
};

/* The records of a capture's present paths. It starts as zeros. */
struct held_paths {
    FILE *files[MAX_FOLDERS];
};

/* Makes the folder for them, and fails unless that can be written. */
int path_records_prepare(struct error *error);

/* Writes and locks whichever are not yet written and locked, and notes that they are still in use.
 */
int path_records_hold(struct held_paths *held, const struct capture_settings *capture,
                      struct error *error);
void path_records_release(struct held_paths *held);

/* The files of those that nobody holds. */
struct paths path_records_find(void);

/* Returns whether there is a whole record in the file. If so, the caller clears it. */
bool path_record_read(struct path_record *record, const char *file);
void path_record_clear(struct path_record *record);

/* Unless somebody has come to hold it. */
void path_record_remove(const char *file);
