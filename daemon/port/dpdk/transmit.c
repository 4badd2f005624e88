#include <string.h>

#include <rte_ethdev.h>

#include "base/clock.h"
#include "port/dpdk/dpdk.h"
#include "port/dpdk/eal.h"
#include "port/kernel/interface.h"

#define BURST 64
#define LOOK_AHEAD 16
#define PATIENCE_FRAME_NS 70
#define PATIENCE_BYTES_PER_NS 2
#define STUCK_NS MS
/* Stopping a port discards what its ring still holds. */
#define LINGER_NS (200 * MS)

#define FOR_EACH_SENDER(dpdk)                                                                      \
    for (struct dpdk_sender *sender = (dpdk)->senders;                                             \
         sender < (dpdk)->senders + (dpdk)->port.sink.queue_count; sender++)

static uint64_t discard_backlog(struct dpdk_sender *sender)
{
    uint64_t count = sender->head - sender->tail;
    for (; sender->tail < sender->head; sender->tail++)
        rte_pktmbuf_free(sender->backlog[sender->tail % DPDK_BACKLOG]);
    return count;
}

/* The kernel would discard the frames, or keep them until they are stale, and the driver would
 * count them as sent. */
static bool interface_would_lose(const struct dpdk_port *dpdk)
{
    return dpdk->interface_index && (interface_index(dpdk->interface) != dpdk->interface_index ||
                                     !(interface_flags(dpdk->interface) & IFF_RUNNING));
}

/* A NIC would keep them in its ring, or discard them unseen. */
static bool nic_has_no_link(const struct dpdk_port *dpdk)
{
    return dpdk_is_nic(dpdk) && dpdk->port.link_was_down;
}

/* If this returns true, the caller calls port_leave. */
static bool enter_to_send(struct dpdk_port *dpdk)
{
    if (!port_enter(&dpdk->port))
        return false;
    if (!interface_would_lose(dpdk) && !nic_has_no_link(dpdk))
        return true;
    port_leave(&dpdk->port);
    return false;
}

/* Returns how many the driver took, or were counted as lost. */
static size_t transmit(struct dpdk_port *dpdk, struct dpdk_sender *sender,
                       struct rte_mbuf *frames[], size_t count)
{
    if (!count ||
        (dpdk->port.use.blocking && nic_has_no_link(dpdk) && dpdk->port.state == PORT_OPEN))
        return 0;
    if (!enter_to_send(dpdk)) {
        rte_pktmbuf_free_bulk(frames, (unsigned)count);
        sink_lose(&dpdk->port.sink, LOSS_LINK_DOWN, count);
        return count;
    }
    size_t sent = 0;
    for (uint16_t taken = BURST; sent < count && taken == BURST; sent += taken)
        taken = rte_eth_tx_burst(dpdk->id, sender->queue, frames + sent,
                                 (uint16_t)MIN(count - sent, BURST));
    port_leave(&dpdk->port);
    if (sent) {
        dpdk->port.sink.sent += sent;
        sender->last_sent_ns = clock_now();
    }
    return sent;
}

/* Returns whether any of it is left. */
static bool transmit_backlog(struct dpdk_port *dpdk, struct dpdk_sender *sender)
{
    while (sender->tail < sender->head) {
        size_t at = sender->tail % DPDK_BACKLOG;
        size_t count = MIN(sender->head - sender->tail, DPDK_BACKLOG - at);
        size_t sent = transmit(dpdk, sender, &sender->backlog[at], count);
        sender->tail += sent;
        if (sent < count)
            break;
    }
    /* Live frames would be stale by the time that the link is back. The driver is asked first, as
     * the link may be up again already. */
    if (sender->tail < sender->head && dpdk->port.link_was_down && !dpdk->port.use.blocking)
        sink_lose(&dpdk->port.sink, LOSS_LINK_DOWN, discard_backlog(sender));
    return sender->tail < sender->head;
}

static bool push(struct sink *sink, bool now)
{
    struct dpdk_port *dpdk = CONTAINER_OF(sink, struct dpdk_port, port.sink);
    bool again = false;
    (void)now;
    FOR_EACH_SENDER (dpdk)
        again |= transmit_backlog(dpdk, sender);
    return again;
}

/* NULL if the pool runs out. */
static struct rte_mbuf *copy_frame(struct rte_mempool *pool, const struct packet *packet)
{
    struct rte_mbuf *first = NULL;
    struct rte_mbuf **link = &first;
    uint16_t segments = 0;
    for (uint32_t done = 0; done < packet->size; segments++) {
        struct rte_mbuf *segment = rte_pktmbuf_alloc(pool);
        if (!segment) {
            rte_pktmbuf_free(first);
            return NULL;
        }
        segment->data_len = (uint16_t)MIN(packet->size - done, rte_pktmbuf_tailroom(segment));
        memcpy(rte_pktmbuf_mtod(segment, void *), packet->data + done, segment->data_len);
        done += segment->data_len;
        *link = segment;
        link = &segment->next;
        first->nb_segs = segments + 1;
        first->pkt_len = done;
    }
    return first;
}

/* As the NIC does with any longer frame that is too short for the wire. */
static void pad(struct rte_mbuf *frame)
{
    uint16_t size = RTE_ETHER_MIN_LEN - RTE_ETHER_CRC_LEN - frame->data_len;
    memset(must(rte_pktmbuf_append(frame, size)), 0, size);
}

/* A driver may sit on sent buffers until it is given more. */
static void reclaim_buffers(struct dpdk_port *dpdk)
{
    if (!port_enter(&dpdk->port))
        return;
    FOR_EACH_SENDER (dpdk)
        rte_eth_tx_done_cleanup(dpdk->id, sender->queue, 0);
    port_leave(&dpdk->port);
}

static size_t offer(struct sink *sink, const struct packet *packets,
                    const struct packet_metadata *metadata, size_t count)
{
    struct dpdk_port *dpdk = CONTAINER_OF(sink, struct dpdk_port, port.sink);
    eal_enter_thread();
    push(sink, true);
    uint32_t largest = dpdk->largest_frame;
    size_t taken = 0;
    for (; taken < count; taken++) {
        const struct packet *packet = &packets[taken];
        struct dpdk_sender *sender = &dpdk->senders[sink_queue(sink, metadata[taken].queue)];
        if (sender->head - sender->tail == dpdk->backlog_most)
            break;
        if (packet->size < RTE_ETHER_HDR_LEN || packet->size > largest) {
            sink_lose(sink, packet->size < RTE_ETHER_HDR_LEN ? LOSS_TOO_SHORT : LOSS_TOO_LONG, 1);
            continue;
        }
        struct rte_mbuf *frame = copy_frame(dpdk->transmit_pool, packet);
        if (!frame) {
            reclaim_buffers(dpdk);
            break;
        }
        if (packet->size < dpdk->driver->least_frame)
            pad(frame);
        sender->backlog[sender->head++ % DPDK_BACKLOG] = frame;
    }
    push(sink, true);
    return taken;
}

static void finish(struct sink *sink)
{
    struct dpdk_port *dpdk = CONTAINER_OF(sink, struct dpdk_port, port.sink);
    FOR_EACH_SENDER (dpdk) {
        discard_backlog(sender);
        uint64_t quiet_ns = clock_now() - sender->last_sent_ns;
        if (quiet_ns < LINGER_NS)
            clock_sleep(LINGER_NS - quiet_ns);
    }
}

/* A few at a time, since one large refill of the thread's cache would overflow it when they come
 * back, and the next would then be cold. */
static bool take_buffers(struct rte_mempool *pool, void *frames[], size_t count)
{
    size_t taken = 0;
    while (taken < count &&
           !rte_mempool_get_bulk(pool, frames + taken, (unsigned)MIN(count - taken, BURST)))
        taken += BURST;
    if (taken < count)
        rte_mempool_put_bulk(pool, frames, (unsigned)taken);
    return taken >= count;
}

static bool stage(struct sink *sink, const struct packet *packets, size_t count, void *frames[])
{
    const struct dpdk_port *dpdk = CONTAINER_OF(sink, struct dpdk_port, port.sink);
    uint32_t largest = dpdk->largest_frame;
    largest = MIN(largest, RTE_MBUF_DEFAULT_DATAROOM);
    uint32_t least = MAX(dpdk->driver->least_frame, RTE_ETHER_HDR_LEN);
    bool fit = dpdk->staging_pool;
    for (size_t i = 0; i < count; i++)
        fit &= packets[i].size >= least && packets[i].size <= largest;
    eal_enter_thread();
    if (!fit || !take_buffers(dpdk->staging_pool, frames, count))
        return false;
    for (size_t i = 0; i < count; i++) {
        const uint8_t *ahead = frames[MIN(i + LOOK_AHEAD, count - 1)];
        __builtin_prefetch(ahead, 1);
        __builtin_prefetch(ahead + CACHE_LINE, 1);
        __builtin_prefetch(ahead + sizeof(struct rte_mbuf) + RTE_PKTMBUF_HEADROOM, 1);
        struct rte_mbuf *frame = frames[i];
        rte_pktmbuf_reset(frame);
        frame->pkt_len = frame->data_len = (uint16_t)packets[i].size;
        memcpy(rte_pktmbuf_mtod(frame, void *), packets[i].data, packets[i].size);
    }
    return true;
}

static void discard(void *frames[], size_t count)
{
    rte_pktmbuf_free_bulk((struct rte_mbuf **)frames, (unsigned)count);
}

/* Being faster than one thread must not mean overrunning the port sooner. */
static uint64_t patience_for(struct rte_mbuf *const frames[], size_t count)
{
    uint64_t patience_ns = 0;
    for (size_t i = 0; i < count; i++)
        patience_ns += PATIENCE_FRAME_NS + frames[i]->pkt_len / PATIENCE_BYTES_PER_NS;
    return patience_ns;
}

static void send_staged(struct sink *sink, unsigned queue, void *frames[], size_t count,
                        bool may_wait)
{
    struct dpdk_port *dpdk = CONTAINER_OF(sink, struct dpdk_port, port.sink);
    struct dpdk_sender *sender = &dpdk->senders[queue];
    struct rte_mbuf **next = (struct rte_mbuf **)frames;
    struct rte_mbuf **end = next + count;
    for (uint64_t until_ns = 0;;) {
        if (!transmit_backlog(dpdk, sender))
            next += transmit(dpdk, sender, next, (size_t)(end - next));
        while (next < end && sender->head - sender->tail < dpdk->backlog_most)
            sender->backlog[sender->head++ % DPDK_BACKLOG] = *next++;
        if (next == end)
            return;
        uint64_t now_ns = clock_now();
        until_ns = until_ns ? until_ns : now_ns + patience_for(next, (size_t)(end - next));
        if (!may_wait || now_ns >= MIN(until_ns, sender->last_sent_ns + STUCK_NS))
            break;
    }
    discard((void **)next, (size_t)(end - next));
    sink_lose(sink, LOSS_QUEUE_FULL, (size_t)(end - next));
}

static const struct staging_ops staging_ops = {stage, discard, send_staged};
const struct sink_ops dpdk_sink_ops = {offer, push, finish, &staging_ops};
