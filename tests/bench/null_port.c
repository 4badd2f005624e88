#include "null_port.h"

#include <stdlib.h>

#include <rte_ethdev.h>

#include "base/no_fork.h"
#include "bench.h"
#include "stamp.h"

/* Timing every frame would slow the port. A prime falls on every place in a burst. */
#define SAMPLE_ONE_IN 17
#define QUEUES_MOST MAX(BALANCED_PORTS *MAX_TRANSMIT_QUEUES, FAKE_PORT_QUEUES)

/* What a transmit queue has seen of one receive queue. */
struct arrivals {
    uint64_t next_number;
    uint32_t polled;       /* the latest frame's stamp */
    uint32_t latest_ahead; /* the latest stamp of any frame that left before it */
};

struct transmit_queue {
    const struct null_port *null_port;
    struct histogram *waits;
    struct null_port_counts counts;
    unsigned next_sample;
    uint32_t latest_polled;
    struct arrivals arrivals[FAKE_PORT_QUEUES];
} CACHE_ALIGNED;

struct null_port {
    _Atomic enum inspection inspection;
    const struct fake_port *fake_ports;
    unsigned fake_port_count;
    unsigned queue_count;
    struct histogram *waits;
    void *queue_data[QUEUES_MOST];
    struct transmit_queue queues[QUEUES_MOST];
};

char *null_port_device(unsigned number)
{
    return text_format("net_null%u", number);
}

static void time_sample(struct transmit_queue *queue, struct rte_mbuf *mbufs[], uint16_t count)
{
    uint32_t now = stamp_ticks(clock_now());
    for (; queue->next_sample < count; queue->next_sample += SAMPLE_ONE_IN) {
        const struct stamp *stamp = rte_pktmbuf_mtod(mbufs[queue->next_sample], struct stamp *);
        histogram_add(queue->waits, (uint64_t)(now - stamp->ticks) * STAMP_TICK_NS, 1);
    }
    queue->next_sample -= count;
}

/* gpucap times a burst between that poll and the queue's next. So no frame that left before the
 * burst can have been polled later than that next poll. */
static void check_order(struct transmit_queue *queue, const struct stamp *stamp)
{
    struct arrivals *arrivals = &queue->arrivals[stamp->queue];
    queue->counts.out_of_order += stamp->number < arrivals->next_number;
    queue->counts.overtaken += arrivals->next_number && stamp->ticks != arrivals->polled &&
                               stamp_ticks_between(arrivals->latest_ahead, stamp->ticks) < 0;
    if (queue->counts.inspected == 1 || stamp_ticks_between(queue->latest_polled, stamp->ticks) > 0)
        queue->latest_polled = stamp->ticks;
    *arrivals = (struct arrivals){stamp->number + 1, stamp->ticks, queue->latest_polled};
}

static void check(struct transmit_queue *queue, const struct rte_mbuf *mbuf)
{
    const struct null_port *null_port = queue->null_port;
    uint8_t joined[FRAME_SET_LARGEST_FRAME];
    const struct stamp *stamp = rte_pktmbuf_mtod(mbuf, struct stamp *);
    queue->counts.inspected++;
    if (mbuf->pkt_len > sizeof joined || stamp->queue >= null_port->fake_port_count) {
        queue->counts.wrong_bytes++;
        return;
    }
    const struct generator *generator = &null_port->fake_ports[stamp->queue].generator;
    const uint8_t *data = rte_pktmbuf_read(mbuf, 0, mbuf->pkt_len, joined);
    queue->counts.wrong_bytes +=
        !oracle_keeps(generator->oracle, stamp->number % generator->oracle->count) ||
        !generator_made(generator, stamp->number, data, mbuf->pkt_len, sizeof *stamp);
    check_order(queue, stamp);
}

static uint16_t transmit(void *context, struct rte_mbuf *mbufs[], uint16_t count)
{
    struct transmit_queue *queue = context;
    enum inspection inspection = queue->null_port->inspection;
    if (inspection == INSPECTION_LATENCY)
        time_sample(queue, mbufs, count);
    for (uint16_t i = 0; inspection == INSPECTION_FULL && i < count; i++)
        check(queue, mbufs[i]);
    queue->counts.frames += count;
    rte_pktmbuf_free_bulk(mbufs, count);
    return count;
}

static int take_over(unsigned number, void **queue_data, struct error *error)
{
    uint16_t port;
    char *device = null_port_device(number);
    int result = rte_eth_dev_get_port_by_name(device, &port)
                     ? fail(error, "cannot attach to %s", device)
                     : 0;
    free(device);
    if (result)
        return -1;
    /* A transmit callback could not do this: the driver would still get, and free, each frame. */
    rte_eth_fp_ops[port].tx_pkt_burst = transmit;
    rte_eth_fp_ops[port].txq.data = queue_data;
    return 0;
}

struct null_port *null_port_attach(unsigned port_count, unsigned queues_each,
                                   const struct fake_port fake_ports[], unsigned fake_port_count,
                                   struct error *error)
{
    unsigned queue_count = port_count * queues_each;
    struct null_port *null_port = no_fork_allocate(sizeof *null_port);
    null_port->fake_ports = fake_ports;
    null_port->fake_port_count = fake_port_count;
    null_port->queue_count = queue_count;
    null_port->waits = no_fork_allocate(queue_count * sizeof *null_port->waits);
    for (unsigned i = 0; i < queue_count; i++) {
        null_port->queues[i].null_port = null_port;
        null_port->queues[i].waits = &null_port->waits[i];
        null_port->queue_data[i] = &null_port->queues[i];
    }
    for (unsigned i = 0; i < port_count; i++) {
        if (take_over(i, null_port->queue_data + (size_t)i * queues_each, error)) {
            null_port_free(null_port);
            return NULL;
        }
    }
    return null_port;
}

void null_port_free(struct null_port *null_port)
{
    if (null_port)
        no_fork_unmap(null_port->waits, null_port->queue_count * sizeof *null_port->waits);
    no_fork_unmap(null_port, sizeof *null_port);
}

void null_port_inspect(struct null_port *null_port, enum inspection inspection)
{
    null_port->inspection = inspection;
}

struct null_port_counts null_port_count(const struct null_port *null_port)
{
    struct null_port_counts total = {0};
    for (unsigned i = 0; i < null_port->queue_count; i++) {
        const struct null_port_counts *counts = &null_port->queues[i].counts;
        total.frames += counts->frames;
        total.inspected += counts->inspected;
        total.wrong_bytes += counts->wrong_bytes;
        total.out_of_order += counts->out_of_order;
        total.overtaken += counts->overtaken;
    }
    return total;
}

struct latency null_port_latency(const struct null_port *null_port)
{
    return histogram_read(null_port->waits, null_port->queue_count);
}
