#include <string.h>

#include <rte_ethdev.h>

#include "base/clock.h"
#include "block/look_ahead.h"
#include "port/dpdk/dpdk.h"
#include "port/dpdk/eal.h"
#include "port/kernel/interface.h"

#define BURST 64
#define LOOK_AHEAD 16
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
        (dpdk->port.use.is_blocking && nic_has_no_link(dpdk) && dpdk->port.state == PORT_OPEN))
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
    if (sender->tail < sender->head && dpdk->port.link_was_down && !dpdk->port.use.is_blocking)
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

/* The lines that only long frames use have left the cache since their last use. */
PREFETCHING void ask_for_buffer(const struct rte_mbuf *mbuf, uint32_t frame_size)
{
    prefetch_bytes_to_write(mbuf, sizeof *mbuf);
    prefetch_bytes_far((const uint8_t *)(mbuf + 1) + RTE_PKTMBUF_HEADROOM, frame_size);
}

/* Frames that fit one buffer and need no padding. The others are left to the commit. */
static void stage(struct sink *sink, struct sink_batch *batch)
{
    const struct dpdk_port *dpdk = CONTAINER_OF(sink, struct dpdk_port, port.sink);
    const struct packet *packets = batch->given.packets;
    uint32_t count = batch->given.count;
    uint32_t largest = dpdk->largest_frame;
    largest = MIN(largest, RTE_MBUF_DEFAULT_DATAROOM);
    uint32_t least = MAX(dpdk->driver->least_frame, RTE_ETHER_HDR_LEN);
    uint32_t fitting = 0;
    for (uint32_t i = 0; i < count; i++)
        fitting += packets[i].size >= least && packets[i].size <= largest;
    eal_enter_thread();
    /* They are taken at the array's end, and so stay ahead of the packets that they are for. */
    void **next = batch->frames + count - fitting;
    if (!dpdk->staging_pool || !take_buffers(dpdk->staging_pool, next, fitting))
        return;
    batch->staged = fitting;
    struct look_ahead sources = look_ahead_at(packets, count, largest);
    for (uint32_t i = 0; fitting && i < count; i++) {
        if (packets[i].size < least || packets[i].size > largest) {
            batch->frames[i] = NULL;
            continue;
        }
        ask_for_buffer(batch->frames[MIN(next - batch->frames + LOOK_AHEAD, count - 1)],
                       MIN(packets[MIN(i + LOOK_AHEAD, count - 1)].size, largest));
        struct rte_mbuf *frame = batch->frames[i] = *next++;
        look_ahead_pass(&sources, packets[i].size);
        rte_pktmbuf_reset(frame);
        frame->pkt_len = frame->data_len = (uint16_t)packets[i].size;
        memcpy(rte_pktmbuf_mtod(frame, void *), packets[i].data, packets[i].size);
    }
}

/* A driver may sit on sent buffers until it is given more. */
static void reclaim_buffers(struct dpdk_port *dpdk, const struct dpdk_sender *sender)
{
    if (!port_enter(&dpdk->port))
        return;
    rte_eth_tx_done_cleanup(dpdk->id, sender->queue, 0);
    port_leave(&dpdk->port);
}

/* Puts the batch's next packet in the backlog, or counts it as lost. Returns false if there is no
 * room. */
static bool enqueue(struct dpdk_port *dpdk, struct dpdk_sender *sender, struct sink_batch *batch)
{
    const struct packet *packet = &batch->given.packets[batch->committed];
    struct rte_mbuf *frame = batch->staged ? batch->frames[batch->committed] : NULL;
    if (sender->head - sender->tail == dpdk->backlog_most)
        return false;
    if (!frame && (packet->size < RTE_ETHER_HDR_LEN || packet->size > dpdk->largest_frame)) {
        sink_lose(&dpdk->port.sink,
                  packet->size < RTE_ETHER_HDR_LEN ? LOSS_TOO_SHORT : LOSS_TOO_LONG, 1);
    } else if (frame || (frame = copy_frame(dpdk->transmit_pool, packet))) {
        if (packet->size < dpdk->driver->least_frame)
            pad(frame);
        sender->backlog[sender->head++ % DPDK_BACKLOG] = frame;
    } else {
        reclaim_buffers(dpdk, sender);
        return false;
    }
    batch->committed++;
    return true;
}

static void commit(struct sink *sink, struct sink_batch *batch)
{
    struct dpdk_port *dpdk = CONTAINER_OF(sink, struct dpdk_port, port.sink);
    struct dpdk_sender *sender = &dpdk->senders[batch->given.queue];
    uint32_t count = batch->given.count;
    /* Another core had these last, and every other thread waits while they come. */
    __builtin_prefetch(&sender->head, 1);
    __builtin_prefetch(&dpdk->port.users, 1);
    __builtin_prefetch(&sink->sent, 1);
    if (!transmit_backlog(dpdk, sender) && batch->staged == count)
        batch->committed +=
            (uint32_t)transmit(dpdk, sender, (struct rte_mbuf **)batch->frames + batch->committed,
                               count - batch->committed);
    /* In bursts, since what the driver takes of one makes room for the next. */
    for (uint32_t first = count; batch->committed < count && batch->committed != first;) {
        first = batch->committed;
        while (batch->committed < MIN(count, first + BURST) && enqueue(dpdk, sender, batch))
            continue;
        transmit_backlog(dpdk, sender);
    }
}

static void discard(struct sink_batch *batch)
{
    if (batch->staged)
        rte_pktmbuf_free_bulk((struct rte_mbuf **)batch->frames + batch->committed,
                              batch->given.count - batch->committed);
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

const struct sink_ops dpdk_sink_ops = {stage, commit, NULL, discard, push, finish, NULL};
