/* A stripe's outputs over time: when one ends and the next begins, and what happens when writing
 * fails. A failed file is cut back to its last whole record, and every packet that it costs is
 * counted. A service then goes on as soon as it can. The stripe's thread, unless noted. */
#pragma once

#include <pthread.h>

#include "capture/store/housekeeping.h"
#include "capture/write/encoder.h"
#include "capture/write/loss_log.h"
#include "capture/write/succession.h"

struct recording {
    const struct capture_settings *capture;
    struct sink *sink;
    bool live;
    struct series series;
    struct succession succession;
    struct housekeeping *housekeeping; /* NULL for a pipe or a device */
    struct encoder encoder;
    struct loss_log *loss_log;

    bool owes_header;
    bool warns_of_lost_digits;
    bool warns_of_wrap;
    uint64_t due_ns; /* wall time of the next rotation */
    uint64_t periods;
    /* The start of a period whose file would overwrite another, and so waits for a packet; or 0. */
    uint64_t unopened_ns;
    uint64_t changes; /* of the output */
    int failure;      /* an errno value; while it is set, packets are lost */
    uint64_t hole_look_ns;
    uint64_t retry_ns;
    uint64_t sent_then; /* when it last failed */
    uint64_t lost_then; /* when it first did */
    struct error error; /* likewise */

    /* Any thread. */
    counter lost;             /* its share of the sink's */
    atomic_bool has_failed;   /* and has written no packet since */
    atomic_bool awaits_room;  /* its last failure was a full disk */
    counter inherited_losses; /* from the writer that it replaces, for its next packet to tell of */

    pthread_mutex_t lock; /* held to change the output, and by other threads to look at it */
    struct output output; /* its descriptor is -1 if there is none */
};

/* Before the thread starts. `live` and `loss_log` are set, as is what encoder_init asks for. With a
 * descriptor in `given`, it takes that over instead of opening anything. */
int recording_open(struct recording *recording, struct store *store, unsigned stripe,
                   struct output given, const atomic_bool *closing, struct error *error);

/* After the thread has ended. Returns as housekeeping_free does. */
bool recording_clear(struct recording *recording);

/* Call before each run of chunks, and regularly when there are none. */
void recording_look(struct recording *recording);

/* Returns how many of the chunk's packets it has taken away, all of which have gone to one output.
 * Their records must last until the next push. */
uint64_t recording_put(struct recording *recording, struct chunk *chunk);

/* With `all`, what has been put is readable afterwards. */
void recording_push(struct recording *recording, bool all);

void recording_rotate(struct recording *recording);

/* Closes the last output. Unless it `was_wanted`, a service removes it if it has no packet. */
void recording_end(struct recording *recording, bool was_wanted);
