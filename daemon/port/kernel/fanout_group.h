/* Makes the kernel put each packet in one of two rings: the main ring until that is three quarters
 * full, and then the overflow ring.
 *
 * The kernel's own rollover leaves a ring only once it is full, and can lose the packet that fills
 * it. But it moves a packet only to a ring that has a quarter free. So every packet is sent to a
 * third socket, the selector, which is always full, and rolls over from there. A packet for which
 * neither ring has room is the selector's loss.
 *
 * A selector stays with the ring that it last chose. Only a new one starts again at the main ring.
 */
#pragma once

#include <linux/if_packet.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* It starts as zeros. One thread at a time, but for fanout_group_end. */
struct fanout_group {
    pthread_mutex_t lock;
    bool is_open;
    bool is_read; /* once the rings are not, what they have no room for is no loss */
    int main_fd;
    int selector_fd;
    int id; /* with its kind, as PACKET_FANOUT takes it */
    struct sockaddr_ll address;
    uint64_t missed;
};

/* `main_fd` is bound to the address, and `overflow_fd` receives nothing yet. */
int fanout_group_open(struct fanout_group *group, int main_fd, int overflow_fd,
                      const struct sockaddr_ll *address, struct error *error);
void fanout_group_close(struct fanout_group *group);

/* Any thread, when the rings have been read for the last time. */
void fanout_group_end(struct fanout_group *group);

/* It waits for the kernel, for some milliseconds. A process that has given up the right to make a
 * selector gets the kernel's own rollover. */
void fanout_group_return_to_main(struct fanout_group *group);

/* The packets that neither ring had room for, over all its openings. It may be closed. */
uint64_t fanout_group_missed(struct fanout_group *group);
