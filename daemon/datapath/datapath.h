/* The thread between the lanes and the destinations. It takes turns at judging, merging and
 * sending, so none of their state is shared. It ends when every lane has ended and every
 * destination is empty. */
#pragma once

#include "base/thread.h"
#include "datapath/dispatch.h"
#include "datapath/rounds.h"

struct datapath {
    struct dispatch dispatch;
    struct merge merge;
    struct outlets outlets;
    struct counters counters;
    struct doorbell *doorbell; /* lanes and the worker ring it */
    int main_fd;               /* an eventfd: it has reached the packet limit, or has ended */
    int supervisor_fd;         /* another: dispatch has news */
    bool spins;
    atomic_bool given_up; /* the main thread's: wait for no destination any more */
    atomic_bool ended;
    counter turns; /* shows that it is alive */
    struct thread thread;
    struct rounds rounds;
    struct repeats repeats;
};

/* Joins the parts of a datapath that has only its descriptors. Its limits are the caller's to fill
 * in. */
void datapath_init(struct datapath *datapath, struct rx_queue *rx_queues, unsigned rx_queue_count,
                   struct generation *generation, struct doorbell *doorbell);

int datapath_start(struct datapath *datapath, struct error *error);
