/* Capture files, a pipe or printed lines as a sink. The datapath's threads encode packets into the
 * spool of one of its stripes. */
#pragma once

#include "capture/write/format.h"

struct writer;

/* It copies the settings. `spared` are files that the run reads; they, and the supply's interfaces,
 * must outlive it. Returns NULL on failure. */
struct writer *writer_open(const struct capture_settings *capture, const struct supply *supply,
                           const struct paths *spared, struct error *error);

/* Likewise, for a live reader of pcapng, whose descriptor it takes over. The capture's path only
 * names it. */
struct writer *writer_adopt(int fd, const struct capture_settings *capture,
                            const struct supply *supply, struct error *error);

void writer_free(struct writer *writer);

/* The rest is for any one thread at a time, and never waits for the disk. */

struct sink *writer_sink(struct writer *writer);
const struct capture_settings *writer_settings(const struct writer *writer);

/* Its retention applies only while this is so, and at first it is not. */
void writer_set_in_force(struct writer *writer, bool in_force);

/* As uploader_problem. */
char *writer_upload_problem(const struct writer *writer);

/* Whether it writes ordinary files that it can close and reopen. */
bool writer_has_files(const struct writer *writer);

/* Appends the open files' paths. Returns whether every stripe has one. */
bool writer_list_files(struct writer *writer, struct paths *paths);

/* Has what it has taken written now. Returns a time before which every such packet is in a file, or
 * in the record of losses; UINT64_MAX if all are. */
uint64_t writer_hasten(struct writer *writer);

/* Call it regularly. It tells whether the sink is down, and complains of a stripe that has stalled,
 * which no loss would show. */
void writer_watch(struct writer *writer, uint64_t now_ns);

/* Takes over an ended writer's uploads, and has its next packet tell of the losses that came after
 * that writer's last one. */
void writer_inherit(struct writer *writer, const struct writer *earlier);

/* Returns false if it is not known yet which file that one of them goes to, counting from 1; 0
 * stands for a packet that has no number yet. The caller frees `*path`, which is NULL if no file
 * can be named. */
bool writer_find_file(struct writer *writer, uint64_t packet, char **path);

/* Asks for a new file, after the packets offered so far; and tells if the old one is not closed
 * yet. */
void writer_rotate(struct writer *writer);
bool writer_is_rotating(const struct writer *writer);

/* Once nothing more will be offered: has the last file closed, and returns whether that and any
 * post-rotation commands are over. The sink's `finish` need not wait then. */
bool writer_wind_down(struct writer *writer);

/* These two do ask the disk. Whether the path leads to one of its open files. */
bool writer_is_at(struct writer *writer, const char *path);

/* Whether no file has been moved, and nothing has failed but a full disk, on which a new writer
 * would do no better. */
bool writer_is_sound(struct writer *writer);
