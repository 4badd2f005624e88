/* The thread between the rx rings and the sinks. It takes turns at judging, merging and
 * sending, so none of their state is shared. It ends when every rx ring has ended and every
 * sink is empty. */
#pragma once

#include "base/thread.h"
#include "datapath/bursts.h"
#include "datapath/dispatch.h"

struct datapath {
    struct dispatch dispatch;
    struct merge merge;
    struct outlets outlets;
    struct counters counters;
    struct doorbell *doorbell; /* rx rings and the worker ring it */
    int main_fd;               /* an eventfd: it has reached the packet limit, or has ended */
    int supervisor_fd;         /* another: dispatch has news */
    bool spins;
    atomic_bool given_up; /* the main thread's: wait for no sink any more */
    atomic_bool ended;
    counter turns; /* shows that it is alive */
    struct thread thread;
    struct bursts bursts;
    struct repeats repeats;
};

/* Joins the parts of a datapath that has only its descriptors. Its limits are the caller's to fill
 * in. */
void datapath_init(struct datapath *datapath, struct rx_queue *rx_queues, unsigned rx_queue_count,
                   struct worker_instance *instance, struct doorbell *doorbell);

int datapath_start(struct datapath *datapath, struct error *error);
