/* Live readers of the kept packets. Each has a writer of its own, for which nothing ever waits. The
 * main thread, holding the pipeline's lock. */
#pragma once

#include "datapath/forwarder.h"

struct tap {
    struct outlet outlet;
    int fd;
    uint64_t free_turn; /* once it is unplugged: the forwarder's turn by which it has let go */
};

struct taps {
    struct tap *list[MAX_TAPS];
    struct destination_counts closed; /* of those that are gone */
};

unsigned taps_count(const struct taps *taps);

/* Takes over the descriptor, and writes pcapng to it. There are fewer than MAX_TAPS. */
int taps_add(struct taps *taps, struct forwarder *forwarder, int fd,
             const struct interfaces *interfaces, struct error *error);

/* Removes those whose readers have left. Call it regularly. */
void taps_tend(struct taps *taps, struct forwarder *forwarder);

/* Once the forwarder has ended. Readers get a moment to take the rest. */
void taps_close(struct taps *taps);

struct destination_counts taps_total(const struct taps *taps);
