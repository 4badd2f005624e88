/* The packets of one capture file, in its own order: pcap through libpcap, or pcapng. */
#pragma once

#include "capture/input/catalog.h"
#include "capture/input/pcapng.h"
#include "capture/input/stream.h"

/* It lasts until the next is read from the same file. */
struct reading {
    struct packet packet;
    uint32_t interface; /* in the catalog */
    uint64_t lost_before;
    const char *comment; /* may be empty */
};

struct savefile;

/* Reads as far as the first interface. Returns NULL on failure. */
struct savefile *savefile_open(const struct input_file *input_file, struct catalog *catalog,
                               struct vigil *vigil, struct error *error);
void savefile_free(struct savefile *savefile);

/* Returns 1 with a packet, and 0 at the end. */
int savefile_next(struct savefile *savefile, struct reading *reading, struct error *error);

/* Those after the latest that can be had with no waiting and no copying, and are of its interface.
 * They last as a reading does. */
size_t savefile_take_ready(struct savefile *savefile, struct packet packets[], size_t most);

/* See link_kind_normalize. The packet then lasts only until any file's next is normalized. */
void savefile_normalize(const struct savefile *savefile, struct reading *reading);

const struct stream *savefile_stream(const struct savefile *savefile);
struct notice savefile_notice(const struct savefile *savefile);

/* No packet in it is larger. */
uint32_t savefile_snaplen(const struct savefile *savefile);

/* Offsets, after decompression: the end of what has been read, and of the latest part of that on
 * which later packets depend. */
uint64_t savefile_offset(const struct savefile *savefile);
uint64_t savefile_structure_end(const struct savefile *savefile);
