/* The place that a capture's file is to have: whether it can be written, and what is in the way. */
#pragma once

#include "config/settings.h"

/* Of all that a service creates. The umask may take more away. */
#define PLACE_FILE_MODE 0640
#define PLACE_FOLDER_MODE 0750

/* The deepest folder in a service's path that the time does not name. The caller frees it. */
char *place_fixed_folder(const char *pattern);

/* A hidden file in that folder, which belongs to this pattern alone. The caller frees it. */
char *place_hidden(const char *pattern, const char *ending);

/* Fails unless the files that the capture will need can be created. It has no effect on any. */
int place_check_folders(const struct capture_settings *capture, struct error *error);

/* The file that a service would find in its way now; or if it rotates, its latest. May be NULL. The
 * caller frees it. */
char *place_present(const struct capture_settings *capture);

/* Returns 1 if there is an earlier file at that path, 0 if not, and -1 if the capture must not be
 * opened. `is_ours` says that this process is writing there. */
int place_probe(const char *path, bool is_ours, struct error *error);

/* Whether there is a file of that name, or what a command has repacked from one. */
bool place_is_taken(const char *path);

/* Moves the earlier file whose name is `path` and then `ending` aside, with its index. */
int place_clear(const char *path, const char *ending, struct error *error);

/* If a capture goes to standard output, or a filter runs in this process, sets that aside for it,
 * and sends whatever libraries print there to standard error. Call it before any of them starts,
 * and for each reload. */
void place_claim_stdout(struct settings *settings);

/* A new descriptor for it. */
int place_open_stdout(void);

/* Has `fd` stand for the claimed standard output from now on, and returns the one that did. */
int place_swap_stdout(int fd);
