#include "output/tail_clients.h"

#include <poll.h>
#include <stdlib.h>

#include "base/clock.h"

#define FAREWELL_NS SECOND

unsigned tail_clients_count(const struct tail_clients *tail_clients)
{
    unsigned count = 0;
    for (size_t i = 0; i < MAX_TAIL_CLIENTS; i++)
        count += tail_clients->list[i] != NULL;
    return count;
}

int tail_clients_add(struct tail_clients *tail_clients, int fd, const struct packet_filter *filter,
                     const struct interfaces *interfaces, struct error *error)
{
    struct capture_settings capture = {
        .name = "tail", .path = "a live reader", .format = FORMAT_PCAPNG, .comments = true};
    struct supply supply = {interfaces,
                            {.snaplen = MAX_PACKET_BYTES},
                            .ports = (uint32_t)bits_below(interfaces_count(interfaces))};
    struct writer *writer = writer_adopt(fd, &capture, &supply, error);
    if (!writer)
        return -1;
    size_t slot = 0;
    while (tail_clients->list[slot])
        slot++;
    struct tail_client *tail_client = tail_clients->list[slot] = allocate(sizeof *tail_client);
    tail_client->fd = fd;
    tail_client->writer = writer;
    if (filter) {
        tail_client->filter = *filter;
        tail_client->filter.interfaces = 0;
        for (unsigned i = 0; i < interfaces_count(interfaces); i++)
            if (interfaces->items[i].link.type == LINK_TYPE_ETHERNET)
                tail_client->filter.interfaces |= UINT64_C(1) << i;
        writer_sink(writer)->filter = &tail_client->filter;
    }
    tail_clients->slots[slot] = writer_sink(writer);
    return 0;
}

static void remove_tail_client(struct tail_clients *tail_clients, size_t slot)
{
    struct tail_client *tail_client = tail_clients->list[slot];
    struct sink *sink = writer_sink(tail_client->writer);
    sink->ops->finish(sink);
    sink_lose(sink, LOSS_SHUTDOWN, sink_count(sink).queued);
    sink_counts_add(&tail_clients->closed, sink_count(sink));
    writer_free(tail_client->writer);
    free(tail_client);
    tail_clients->list[slot] = NULL;
}

void tail_clients_tend(struct tail_clients *tail_clients)
{
    for (size_t slot = 0; slot < MAX_TAIL_CLIENTS; slot++) {
        struct tail_client *tail_client = tail_clients->list[slot];
        if (!tail_client)
            continue;
        if (tail_client->free_turn && counter_get(tail_clients->turns) >= tail_client->free_turn) {
            remove_tail_client(tail_clients, slot);
        } else if (!tail_client->free_turn &&
                   (writer_sink(tail_client->writer)->failed ||
                    poll(&(struct pollfd){.fd = tail_client->fd}, 1, 0) > 0)) {
            tail_clients->slots[slot] = NULL;
            tail_client->free_turn = atomic_load(tail_clients->turns) + 3;
        }
    }
}

void tail_clients_close(struct tail_clients *tail_clients)
{
    uint64_t start_ns = clock_now();
    for (bool busy = true; busy && clock_now() - start_ns < FAREWELL_NS;) {
        busy = false;
        for (size_t slot = 0; slot < MAX_TAIL_CLIENTS; slot++)
            busy |= tail_clients->list[slot] && !writer_wind_down(tail_clients->list[slot]->writer);
        clock_sleep(busy ? MS : 0);
    }
    for (size_t slot = 0; slot < MAX_TAIL_CLIENTS; slot++)
        if (tail_clients->list[slot])
            remove_tail_client(tail_clients, slot);
}

struct sink_counts tail_clients_total(const struct tail_clients *tail_clients)
{
    struct sink_counts total = tail_clients->closed;
    for (size_t slot = 0; slot < MAX_TAIL_CLIENTS; slot++)
        if (tail_clients->list[slot])
            sink_counts_add(&total, sink_count(writer_sink(tail_clients->list[slot]->writer)));
    return total;
}
