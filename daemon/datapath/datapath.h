/* The thread between the rx rings and the sinks, and its helpers. datapath.c has a packet's stages
 * in order. It ends when every rx ring has ended and every sink is empty. */
#pragma once

#include "base/thread.h"
#include "datapath/actions.h"
#include "datapath/dispatch.h"
#include "datapath/follow.h"

struct datapath {
    struct dispatch dispatch;
    struct gather gather;
    struct flows flows;
    struct merge merge;
    struct thread_pool *thread_pool; /* or NULL */
    struct slice_context slices;
    atomic_uint next_slice CACHE_ALIGNED;
    struct slice_work works[THREAD_POOL_MOST + 1];
    struct repeats repeats;
    struct follow_queue follow_queue;
    struct counters counters;

    _Atomic(struct sink *) tail_clients[MAX_TAIL_CLIENTS]; /* the main thread fills these slots */
    struct doorbell *doorbell;                             /* rx rings and the worker ring it */
    int main_fd;       /* an eventfd: it has reached the packet limit, or has ended */
    int supervisor_fd; /* another: dispatch has news */
    bool spins;
    atomic_bool ended;
    counter turns; /* shows that it is alive */
    struct thread thread;
};

/* Joins the parts of a datapath that has only its descriptors. Its limits are the caller's to fill
 * in. */
void datapath_init(struct datapath *datapath, struct rx_queue *rx_queues, unsigned rx_queue_count,
                   struct worker_channel *channel, struct doorbell *doorbell);

void datapath_clear(struct datapath *datapath);

/* Takes one burst through all its stages. The thread does this until the end. */
enum progress datapath_step(struct datapath *datapath, uint64_t now_ns);

int datapath_start(struct datapath *datapath, struct error *error);
