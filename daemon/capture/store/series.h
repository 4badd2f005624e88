/* Names and opens the files of one of a capture's stripes, one after another. One thread at a time.
 */
#pragma once

#include "capture/index/index.h"
#include "capture/store/listing.h"
#include "capture/store/store.h"

/* An open file, pipe or device. Its holder frees all that is in it. */
struct output {
    int fd;
    char *path;          /* as messages should give it */
    bool is_file;        /* an ordinary one that was opened by name, and starts empty */
    struct index *index; /* may be NULL */
};

struct series {
    struct store *store;
    const struct capture_settings *capture;
    unsigned stripe;
    uint64_t sequence;  /* of the next file */
    size_t folder;      /* likewise */
    size_t used_folder; /* the latest file's */
    time_t named;       /* the time in the latest name */
    char *latest;       /* that name, under tcpdump's rules */

    bool has_warned;
};

/* Goes on from the files that are there. */
void series_init(struct series *series, struct store *store, unsigned stripe);
void series_clear(struct series *series);

/* `time` goes into the name; under tcpdump's rules, only if `is_new_period`. */
int series_open_next(struct series *series, time_t time, bool is_new_period, struct output *output,
                     struct error *error);

/* Any thread. A writer locks a file only after it has made it, so ask this before trying the lock.
 */
bool series_may_be_opening(const struct listed *file);

/* After a failure. Has the next file tried in another folder first. */
void series_move_on(struct series *series);

/* Under tcpdump's rules, the name that series_open_next would take, if an earlier file has had it;
 * otherwise NULL. The caller frees it. */
char *series_reused_name(const struct series *series, time_t time, bool is_new_period);

/* Whether one of the folders has enough free space to be worth writing to. */
bool series_has_room(const struct series *series);
