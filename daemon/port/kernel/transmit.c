#include <errno.h>
#include <linux/if_packet.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "port/device.h"
#include "port/kernel/interface.h"
#include "port/kernel/kernel.h"

#define SPOOL_BYTES (16 * MIB)
#define BURST 64
#define PATIENCE_NS (100 * MS)

/* A spooled record is a frame after its size, padded to keep the next size aligned. */
static size_t record_size(uint32_t frame_size)
{
    return align_up(sizeof frame_size + frame_size, sizeof frame_size);
}

static struct spool *spool_of(struct sink *sink)
{
    return &CONTAINER_OF(sink, struct kernel_port, port.sink)->spool;
}

static void stage(struct sink *sink, struct sink_batch *batch)
{
    (void)sink;
    for (uint32_t i = 0, end = 0; i < batch->given.count; i++) {
        uint32_t size = batch->given.packets[i].size;
        batch->ends[i] = end += size < ETHER_HDR_LEN ? 0 : (uint32_t)record_size(size);
    }
}

static void commit(struct sink *sink, struct sink_batch *batch)
{
    spool_commit(spool_of(sink), batch);
}

static void fill(struct sink *sink, struct sink_batch *batch)
{
    uint8_t *records = spool_at(spool_of(sink), batch->place);
    size_t size_bytes = 0;
    for (uint32_t i = batch->filled; i < batch->committed; i++) {
        const struct packet *packet = &batch->given.packets[i];
        if (packet->size < ETHER_HDR_LEN) {
            sink_lose(sink, LOSS_TOO_SHORT, 1);
            continue;
        }
        memcpy(mempcpy(records + size_bytes, &packet->size, sizeof packet->size), packet->data,
               packet->size);
        size_bytes += record_size(packet->size);
    }
    spool_publish(spool_of(sink), batch->place, size_bytes);
}

static enum loss cause_of_refusal(struct kernel_port *kernel)
{
    if (errno == EMSGSIZE)
        return LOSS_TOO_LONG;
    if (errno == ENOBUFS)
        return LOSS_QUEUE_FULL;
    if (errno == ENETDOWN || errno == ENXIO || errno == ENODEV)
        return LOSS_LINK_DOWN;
    struct error error;
    fail_errno(&error, "cannot send on %s", kernel->port.settings->name);
    sink_fail(&kernel->port.sink, &error);
    return LOSS_WRITE_ERROR;
}

/* Returns how many of the leading frames it has sent or counted as lost. */
static unsigned send_frames(struct kernel_port *kernel, struct mmsghdr *frames, unsigned count)
{
    struct sink *sink = &kernel->port.sink;
    const char *name = kernel->port.settings->device;
    /* The name may have passed to an interface of another kind. With no carrier the kernel would
     * discard the frames and report success. */
    if (!interface_is_ethernet(name) || !(interface_flags(name) & IFF_RUNNING)) {
        sink_lose(sink, LOSS_LINK_DOWN, count);
        return count;
    }
    for (uint64_t start_ns = clock_now(); !kernel->spool.closing; clock_sleep(100 * US)) {
        int sent = sendmmsg(kernel->socket, frames, count, 0);
        if (sent > 0) {
            counter_add(&sink->sent, (uint64_t)sent);
            return (unsigned)sent;
        }
        bool retry = errno == EINTR || (errno == ENOBUFS && kernel->port.use.is_blocking &&
                                        clock_now() - start_ns < PATIENCE_NS);
        if (!retry) {
            sink_lose(sink, cause_of_refusal(kernel), 1);
            return 1;
        }
    }
    return 0;
}

static size_t drain(void *context, const uint8_t *records, size_t size_bytes)
{
    struct kernel_port *kernel = context;
    /* The interface may have been deleted and made again. */
    struct sockaddr_ll address = {.sll_family = AF_PACKET,
                                  .sll_ifindex =
                                      (int)interface_index(kernel->port.settings->device)};
    struct iovec pieces[BURST];
    struct mmsghdr frames[BURST];
    size_t starts[BURST + 1] = {0};
    unsigned count = 0;
    for (; count < BURST && starts[count] < size_bytes; count++) {
        uint32_t size;
        memcpy(&size, records + starts[count], sizeof size);
        pieces[count] = (struct iovec){(void *)(records + starts[count] + sizeof size), size};
        frames[count] = (struct mmsghdr){.msg_hdr = {.msg_name = &address,
                                                     .msg_namelen = sizeof address,
                                                     .msg_iov = &pieces[count],
                                                     .msg_iovlen = 1}};
        starts[count + 1] = starts[count] + record_size(size);
    }
    return starts[send_frames(kernel, frames, count)];
}

static bool push(struct sink *sink, bool now)
{
    (void)sink;
    (void)now;
    return false;
}

static void finish(struct sink *sink)
{
    struct kernel_port *kernel = CONTAINER_OF(sink, struct kernel_port, port.sink);
    if (kernel->socket < 0 || kernel->stuck)
        return;
    kernel->stuck = !spool_close(&kernel->spool);
    if (!kernel->stuck) {
        close(kernel->socket);
        kernel->socket = -1;
    }
}

int kernel_transmit_check(const char *name, struct port_use use, struct error *error)
{
    if (strcmp(name, DEVICE_ANY) == 0 || (interface_index(name) && !interface_is_ethernet(name)))
        return fail_usage(error, "cannot forward to it: it is not an Ethernet interface");
    if (interface_hardware(name) == ARPHRD_LOOPBACK && use.receives)
        return fail_usage(error, "cannot both receive from it and forward to it: each packet would "
                                 "come back, for ever");
    return 0;
}

int kernel_transmit_open(struct port *port, struct error *error)
{
    struct kernel_port *kernel = CONTAINER_OF(port, struct kernel_port, port);
    const char *name = kernel->port.settings->device;
    if (kernel_transmit_check(name, port->use, error))
        return -1;
    if (!port->use.receives)
        kernel->index = interface_index(name);
    if (!kernel->index)
        return fail(error, "no such device; -D lists them");
    finish(&port->sink); /* of an earlier try */
    /* Protocol 0: the socket receives nothing. */
    kernel->socket = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
    if (kernel->socket < 0)
        return fail_errno(error, "cannot open a packet socket, which takes CAP_NET_RAW");
    struct spool_settings spool = {"transmit", SPOOL_BYTES, 1, drain, kernel, NULL};
    return spool_open(&kernel->spool, &spool, error);
}

const struct sink_ops kernel_sink_ops = {stage, commit, fill, NULL, push, finish, NULL};
