/* The thread between the lanes and the destinations. It takes turns at judging, merging and
 * sending, so none of their state is shared. It ends when every lane has ended and every
 * destination is empty. */
#pragma once

#include "base/thread.h"
#include "datapath/judge.h"
#include "datapath/rounds.h"

struct forwarder {
    struct judge judge;
    struct merge merge;
    struct outlets outlets;
    struct counters counters;
    struct doorbell *doorbell; /* lanes and the worker ring it */
    int main_fd;               /* an eventfd: it has reached the packet limit, or has ended */
    int supervisor_fd;         /* another: the judge has news */
    bool spins;
    atomic_bool given_up; /* the main thread's: wait for no destination any more */
    atomic_bool ended;
    counter turns; /* shows that it is alive */
    struct thread thread;
    struct rounds rounds;
    struct repeats repeats;
};

/* Joins the parts of a forwarder that has only its descriptors. Its limits are the caller's to fill
 * in. */
void forwarder_init(struct forwarder *forwarder, struct feed *feeds, unsigned feed_count,
                    struct generation *generation, struct doorbell *doorbell);

int forwarder_start(struct forwarder *forwarder, struct error *error);
