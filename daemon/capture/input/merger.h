/* Capture files as one: of their next packets the oldest comes first, and in a tie the earlier
 * file's. A wild stamp holds back no other packet. A file is open only while its turn lasts, so
 * there may be thousands. */
#pragma once

#include "capture/input/savefile.h"

struct merger;

/* The catalog and the vigil must outlive it. */
struct merger *merger_new(struct catalog *catalog, struct vigil *vigil);
void merger_free(struct merger *merger);

/* Before the first file is added. Each is then read to its end before the next, whatever the times.
 */
void merger_take_in_turn(struct merger *merger);

/* Checks the file, and has the catalog learn of its first interfaces. The input file must outlive
 * the merger, which closes any descriptor in it once it has finished with that file. */
int merger_add(struct merger *merger, const struct input_file *input_file, struct error *error);

/* After the last file. Leaves the catalog with at least one interface. */
void merger_ready(struct merger *merger);

/* Returns 1 with a packet, which lasts until the next call, and 0 at the end. A file that breaks
 * off gives -1, after which the others go on. */
int merger_next(struct merger *merger, struct reading *reading, struct error *error);

/* Straight after a packet: the file that it is from. */
const struct input_file *merger_source(const struct merger *merger);

/* Straight after a packet: see savefile_take_ready. There are none while files take turns. */
size_t merger_take_ready(struct merger *merger, struct packet packets[], size_t most);

/* Any thread. The part read so far, from 0 to 1; negative if there is a pipe among them. */
double merger_progress(const struct merger *merger);
