/* Gives each fragment the balance hash of its flow, which only a datagram's first shows. Datapath
 * thread only; the thread pool helps with large bursts. */
#pragma once

#include "base/thread_pool.h"
#include "block/deal.h"
#include "flow/datagram_table.h"

struct balancer {
    struct thread_pool *thread_pool; /* or NULL */
    struct datagram_table table;
    /* By a datagram's slot. One that carries a later fragment of `inner` goes where that does. */
    struct balanced {
        uint32_t hash; /* 0 while its own first is awaited, or that one's */
        bool has_first;
        struct flow_key inner;
    } datagrams[DATAGRAMS];
    struct deal deal;

    /* This burst's packets that have got BALANCE_AWAITED. */
    uint32_t awaited_count;
    struct deal_item awaited[BURST_PACKETS];
};

struct balancer *balancer_new(struct thread_pool *thread_pool);

/* Accepts NULL. */
void balancer_free(struct balancer *balancer);

/* Revises a trimmed burst's balance hashes, and takes each fragment's `inner_frame` away. */
void balancer_run(struct balancer *balancer, const struct burst *burst);
