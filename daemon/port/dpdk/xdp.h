/* What DPDK's af_xdp driver leaves undone for an xdp: port: it does not notice that its sockets or
 * its program have left the interface, counts only some losses, and leaks its sockets. */
#pragma once

#include <sys/types.h>

#include "base/counter.h"
#include "config/settings.h"

/* A buffer must fit in a page, and the kernel keeps the start of it. */
#define XDP_DATA_BYTES 3328
#define XDP_FRAME_BYTES (XDP_DATA_BYTES - 256)

struct xdp_socket {
    int fd;
    ino_t inode;
};

struct xdp_sockets {
    unsigned count;
    struct xdp_socket items[MAX_QUEUES];
};

struct xdp {
    unsigned index; /* the interface's; 0 unless it has started */
    uint32_t program;
    struct xdp_sockets sockets;
    int promiscuous_fd;
    uint64_t nic_missed_before; /* the interface's count at the start, and the latest */
    counter nic_missed;
    uint64_t looked_ns;
};

/* Refuses what such a port cannot do, without opening it. */
int xdp_check(const struct port_settings *settings, struct error *error);

/* Fails unless a port with that many queues can take all the traffic of the interface. */
int xdp_check_interface(const char *name, unsigned queues, struct error *error);

/* The driver does not tell of its sockets, so these two go before and after it makes them. */
void xdp_find_sockets(struct xdp_sockets *sockets);
void xdp_start(struct xdp *xdp, unsigned index, const struct xdp_sockets *earlier);

/* The kernel undoes this when the process ends, however it ends. */
int xdp_make_promiscuous(struct xdp *xdp, struct error *error);

/* Fails if the sockets no longer get the interface's traffic. */
int xdp_check_open(struct xdp *xdp, const char *name, unsigned queues, struct error *error);

/* The losses that the driver does not count. */
uint64_t xdp_missed(const struct xdp *xdp);

/* After the driver's own close. */
void xdp_close(struct xdp *xdp);
