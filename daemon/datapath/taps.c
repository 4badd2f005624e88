#include "datapath/taps.h"

#include <poll.h>
#include <stdlib.h>

#define FAREWELL_NS SECOND

unsigned taps_count(const struct taps *taps)
{
    unsigned count = 0;
    for (size_t i = 0; i < MAX_TAPS; i++)
        count += taps->list[i] != NULL;
    return count;
}

int taps_add(struct taps *taps, struct forwarder *forwarder, int fd,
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
    while (taps->list[slot])
        slot++;
    struct tap *tap = taps->list[slot] = allocate(sizeof *tap);
    tap->fd = fd;
    tap->outlet.writer = writer;
    tap->outlet.destination = writer_destination(writer);
    tap->outlet.is_tap = true;
    forwarder->outlets.plugged[slot] = &tap->outlet;
    doorbell_ring(forwarder->doorbell);
    return 0;
}

static void remove_tap(struct taps *taps, size_t slot)
{
    struct tap *tap = taps->list[slot];
    struct destination *destination = tap->outlet.destination;
    destination->ops->finish(destination);
    destination_lose(destination, LOSS_SHUTDOWN, destination_count(destination).queued);
    destination_counts_add(&taps->closed, destination_count(destination));
    writer_free(tap->outlet.writer);
    free(tap);
    taps->list[slot] = NULL;
}

void taps_tend(struct taps *taps, struct forwarder *forwarder)
{
    for (size_t slot = 0; slot < MAX_TAPS; slot++) {
        struct tap *tap = taps->list[slot];
        if (!tap)
            continue;
        if (tap->free_turn && counter_get(&forwarder->turns) >= tap->free_turn) {
            remove_tap(taps, slot);
        } else if (!tap->free_turn && (tap->outlet.destination->failed ||
                                       poll(&(struct pollfd){.fd = tap->fd}, 1, 0) > 0)) {
            forwarder->outlets.plugged[slot] = NULL;
            tap->free_turn = atomic_load(&forwarder->turns) + 3;
        }
    }
}

void taps_close(struct taps *taps)
{
    uint64_t start_ns = clock_now();
    for (bool busy = true; busy && clock_now() - start_ns < FAREWELL_NS;) {
        busy = false;
        for (size_t slot = 0; slot < MAX_TAPS; slot++)
            busy |= taps->list[slot] && !writer_wind_down(taps->list[slot]->outlet.writer);
        clock_sleep(busy ? MS : 0);
    }
    for (size_t slot = 0; slot < MAX_TAPS; slot++)
        if (taps->list[slot])
            remove_tap(taps, slot);
}

struct destination_counts taps_total(const struct taps *taps)
{
    struct destination_counts total = taps->closed;
    for (size_t slot = 0; slot < MAX_TAPS; slot++)
        if (taps->list[slot])
            destination_counts_add(&total, destination_count(taps->list[slot]->outlet.destination));
    return total;
}
