/* The parts of a capture's files that an extraction needs, held open. The daemon goes on meanwhile:
 * it moves files aside, deletes them, and has them repacked. */
#pragma once

#include "capture/index/plan.h"
#include "capture/store/listing.h"

struct snapshot {
    struct listing listing;
    struct input_file
        *input_files;    /* one for each listed file; those with no ranges are not needed */
    size_t unreadable;   /* files and folders, each of which has been reported */
    bool is_growing;     /* a daemon has one of the files open */
    bool is_handed_over; /* a merger has taken the descriptors */
    uint64_t latest_ns;  /* of any packet that the indexes know of */
};

/* Fails only if it is interrupted. The caller clears it then too. */
int snapshot_take(struct snapshot *snapshot, const struct capture_settings *capture,
                  const struct wish *wish, struct error *error);

void snapshot_clear(struct snapshot *snapshot);
