/* Live readers of the kept packets. Each has a writer of its own, for which nothing ever waits. The
 * main thread, holding the pipeline's lock. */
#pragma once

#include "block/packet_filter.h"
#include "capture/write/writer.h"

struct tail_client {
    struct writer *writer;
    struct packet_filter filter;
    int fd;
    uint64_t free_turn; /* once it is unplugged: the datapath's turn by which it has let go */
};

struct tail_clients {
    _Atomic(struct sink *) *slots; /* the datapath's, as is the next */
    const counter *turns;
    struct tail_client *list[MAX_TAIL_CLIENTS];
    struct sink_counts closed; /* of those that are gone */
};

unsigned tail_clients_count(const struct tail_clients *tail_clients);

/* Takes over the descriptor, and writes pcapng to it. There are fewer than MAX_TAIL_CLIENTS. The
 * filter may be NULL. */
int tail_clients_add(struct tail_clients *tail_clients, int fd, const struct packet_filter *filter,
                     const struct interfaces *interfaces, struct error *error);

/* Removes those whose readers have left. Call it regularly. */
void tail_clients_tend(struct tail_clients *tail_clients);

/* Once the datapath has ended. Readers get a moment to take the rest. */
void tail_clients_close(struct tail_clients *tail_clients);

struct sink_counts tail_clients_total(const struct tail_clients *tail_clients);
