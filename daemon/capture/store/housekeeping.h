/* The thread that does a stripe's slow chores, so that its writer never waits for them: it syncs
 * and closes files, runs the post-rotation command, and applies retention. */
#pragma once

#include "capture/store/series.h"

struct housekeeping;

/* The one for a service's first stripe begins by repairing what a crash left of the capture. The
 * store must outlive it. Returns NULL on failure. */
struct housekeeping *housekeeping_start(struct store *store, bool is_first, struct error *error);

/* The writer's thread. Takes over a file that is fully written. It waits only if dozens are ahead.
 */
void housekeeping_take(struct housekeeping *housekeeping, struct output output);

/* The writer's thread. Waits until the command has finished with any file of that name. Returns
 * false if `closing` is set first, and must not be called again then. */
bool housekeeping_await(struct housekeeping *housekeeping, const char *path,
                        const atomic_bool *closing);

/* The writer's thread. The open file has this size; or with the other, a new one is open. */
void housekeeping_note_size(struct housekeeping *housekeeping, uint64_t size_bytes);
void housekeeping_note_new_file(struct housekeeping *housekeeping);

/* Any thread. It deletes no file unless its capture's settings are the ones in force. */
void housekeeping_set_in_force(struct housekeeping *housekeeping, bool in_force);

/* The writer's thread. No more files will come. */
void housekeeping_note_end(struct housekeeping *housekeeping);

/* Any thread. The files that it has taken, those that it has closed, and whether its work is over.
 */
uint64_t housekeeping_taken(const struct housekeeping *housekeeping);
uint64_t housekeeping_closed(const struct housekeeping *housekeeping);
bool housekeeping_has_ended(const struct housekeeping *housekeeping);

/* Closes the files, but waits for no command. Returns false if the thread is stuck in the kernel;
 * what it was started with must then never be freed. Accepts NULL. */
bool housekeeping_free(struct housekeeping *housekeeping);

/* Any thread. Gives the post-rotation command a file that an earlier writer has queued for it. */
void housekeeping_queue(struct store *store, const char *path);
