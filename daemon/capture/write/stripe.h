/* One of the files that a capture is writing at once, and those that follow it: a spool, and the
 * thread that does all that may block. Most captures have one stripe. */
#pragma once

#include "block/spool.h"
#include "capture/write/file_map.h"
#include "capture/write/recording.h"

/* What a capture's stripes share. */
struct stripe_set {
    struct store store;
    struct loss_log loss_log;
    const struct format *format;
    struct encoding encoding; /* as each starts */
    counter untold_losses;    /* that a stripe has had, and no later packet of its own to tell of */
    atomic_uint ended_count;
};

struct stripe {
    struct stripe_set *set;
    struct spool spool;
    counter taken CACHE_ALIGNED; /* packets; whoever may commit raises it */
    counter latest_ns;           /* of those */

    /* The main thread's. */
    counter rotations_asked CACHE_ALIGNED;
    counter rotate_after; /* this much of the spool */
    atomic_bool was_in_force;
    atomic_bool ending;
    uint64_t moved_ns; /* when it last wrote, or had nothing to write */
    uint64_t moved_count;
    bool is_stalled;

    /* Its own thread's. */
    counter rotations_done;
    counter files_then;    /* given to the housekeeping thread, by the end of the last one */
    atomic_bool is_losing; /* it has no file to write to */
    atomic_bool ended;
    bool has_reader;
    uint64_t noticed_losses; /* those that the reader has been told of */
    struct recording recording CACHE_ALIGNED;
    counter put;             /* packets */
    uint64_t mapped_changes; /* the recording's, plus 1, when the file map was last told */
    struct file_map file_map;
};

/* It starts as zeros. `given` is as for recording_open. It must be closed on failure too. */
int stripe_open(struct stripe *stripe, struct stripe_set *set, unsigned number, struct output given,
                struct error *error);

/* Ends its threads. Returns false if one is stuck in the kernel; the stripe and its set must then
 * never be freed. */
bool stripe_close(struct stripe *stripe);

/* Any thread. The packets that it has taken, and neither written nor counted as lost. */
struct time_range stripe_backlog(const struct stripe *stripe);

/* A sink's `commit`. */
void stripe_commit(struct stripe *stripe, struct sink_batch *batch);

/* The rest is as in writer.h, for an open stripe. */

/* The open file's path, which the caller frees; or NULL. */
char *stripe_path(struct stripe *stripe);
uint64_t stripe_hasten(struct stripe *stripe);
void stripe_watch(struct stripe *stripe, uint64_t now_ns);
void stripe_rotate(struct stripe *stripe);
bool stripe_is_rotating(const struct stripe *stripe);
bool stripe_wind_down(struct stripe *stripe);

/* With NULL, whether the path that it opened still leads to its file. */
bool stripe_is_at(struct stripe *stripe, const char *path);
