#include "port/dpdk/xdp.h"

#include <dirent.h>
#include <linux/if_xdp.h>
#include <netpacket/packet.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "port/device.h"
#include "port/dpdk/driver.h"
#include "port/kernel/ethtool.h"
#include "port/kernel/interface.h"

/* Some questions take the kernel's lock on all interfaces. */
#define LOOK_NS (200 * MS)

int xdp_check_interface(const char *name, unsigned queues, struct error *error)
{
    if (!interface_is_ethernet(name))
        return fail_usage(error, "it is not an Ethernet interface; give its name without xdp:");
    /* Traffic on a queue with no socket would pass unseen and uncounted. */
    unsigned found = ethtool_receive_queues(name);
    if (found != queues)
        return fail_usage(error,
                          "it has %u receive queues, not %u, and gpucap must take them all; "
                          "ethtool -L changes their number",
                          found, queues);
    return 0;
}

int xdp_check(const struct port_settings *settings, struct error *error)
{
    const char *name = device_interface(settings->device);
    if (strpbrk(name, ",="))
        return fail_usage(error,
                          "xdp: takes only an interface's name, with no comma or equals sign");
    if (!interface_index(name))
        return 0;
    unsigned queues = settings->queues ? settings->queues : ethtool_receive_queues(name);
    if (xdp_check_interface(name, queues, error))
        return -1;
    return driver_check_queues("transmit", settings->transmit_queues, queues, error);
}

/* 0 unless the descriptor is an XDP socket. */
static ino_t socket_inode(int fd)
{
    int domain = 0;
    struct stat status;
    getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof domain});
    return domain == AF_XDP && fstat(fd, &status) == 0 ? status.st_ino : 0;
}

static bool has_socket(const struct xdp_sockets *sockets, ino_t inode)
{
    bool found = false;
    for (unsigned i = 0; i < sockets->count; i++)
        found |= sockets->items[i].inode == inode;
    return found;
}

static void find_sockets(struct xdp_sockets *sockets, const struct xdp_sockets *earlier)
{
    DIR *folder = opendir("/proc/self/fd");
    sockets->count = 0;
    if (!folder)
        return;
    for (struct dirent *entry;
         sockets->count < COUNT_OF(sockets->items) && (entry = readdir(folder));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        ino_t inode = socket_inode(fd);
        if (inode && !has_socket(earlier, inode))
            sockets->items[sockets->count++] = (struct xdp_socket){fd, inode};
    }
    closedir(folder);
}

void xdp_find_sockets(struct xdp_sockets *sockets)
{
    find_sockets(sockets, &(struct xdp_sockets){0});
}

void xdp_start(struct xdp *xdp, unsigned index, const struct xdp_sockets *earlier)
{
    struct interface_details details = {0};
    interface_read_details(index, &details);
    *xdp = (struct xdp){index, details.xdp_program, .promiscuous_fd = -1,
                        .nic_missed_before = details.missed, .nic_missed = details.missed};
    find_sockets(&xdp->sockets, earlier);
}

int xdp_make_promiscuous(struct xdp *xdp, struct error *error)
{
    struct packet_mreq request = {.mr_ifindex = (int)xdp->index, .mr_type = PACKET_MR_PROMISC};
    xdp->promiscuous_fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
    if (xdp->promiscuous_fd < 0 || setsockopt(xdp->promiscuous_fd, SOL_PACKET,
                                              PACKET_ADD_MEMBERSHIP, &request, sizeof request))
        return fail_errno(error, "cannot turn promiscuous mode on");
    return 0;
}

int xdp_check_open(struct xdp *xdp, const char *name, unsigned queues, struct error *error)
{
    /* An interface that leaves the namespace and returns may keep its index, but not its sockets.
     */
    for (unsigned i = 0; i < xdp->sockets.count; i++) {
        int problem = 0;
        getsockopt(xdp->sockets.items[i].fd, SOL_SOCKET, SO_ERROR, &problem,
                   &(socklen_t){sizeof problem});
        if (problem)
            return fail(error, "the interface disappeared");
    }
    struct interface_details details;
    if (clock_now() - xdp->looked_ns < LOOK_NS || !interface_read_details(xdp->index, &details))
        return 0;
    xdp->looked_ns = clock_now();
    counter_set(&xdp->nic_missed, MAX(counter_get(&xdp->nic_missed), details.missed));
    if (xdp->program && details.xdp_program != xdp->program)
        return fail(error, "its XDP program was taken off the interface");
    if (xdp_check_interface(name, queues, error) == 0)
        return 0;
    interface_check_same(name, xdp->index, error);
    return -1;
}

/* The driver counts frames that were too long or found no buffer. In zero-copy mode it is the NIC
 * that finds none. */
uint64_t xdp_missed(const struct xdp *xdp)
{
    uint64_t missed = counter_get(&xdp->nic_missed) - xdp->nic_missed_before;
    for (unsigned i = 0; i < xdp->sockets.count; i++) {
        struct xdp_statistics statistics = {0};
        getsockopt(xdp->sockets.items[i].fd, SOL_XDP, XDP_STATISTICS, &statistics,
                   &(socklen_t){sizeof statistics});
        missed += statistics.rx_ring_full;
    }
    return missed;
}

void xdp_close(struct xdp *xdp)
{
    for (unsigned i = 0; i < xdp->sockets.count; i++)
        if (socket_inode(xdp->sockets.items[i].fd) == xdp->sockets.items[i].inode)
            close(xdp->sockets.items[i].fd);
    if (xdp->index && xdp->promiscuous_fd >= 0)
        close(xdp->promiscuous_fd);
    *xdp = (struct xdp){0};
}
