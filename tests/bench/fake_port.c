#include "fake_port.h"

#include <rte_ethdev.h>
#include <rte_ip.h>
#include <rte_vxlan.h>

#include "base/clock.h"
#include "base/signals.h"
#include "block/rx_ring.h"
#include "port/dpdk/memory.h"
#include "port/dpdk/pool.h"
#include "stamp.h"

/* To the end of TCP's sequence number. */
#define REWRITTEN_BYTES 42

const char *const damage_names[] = {"none", "bytes", "order", NULL};

static _Thread_local struct fake_port *last_polled;

unsigned fake_port_ring_size(void)
{
    return memory_receive_ring(driver_named("mlx5_pci"), true);
}

static unsigned data_bytes(const struct frame_set *frame_set)
{
    return MAX(frame_set->largest + TUNNEL_BYTES, RTE_MBUF_DEFAULT_DATAROOM);
}

size_t fake_port_memory_bytes(const struct frame_set *frame_set)
{
    return frame_set->count * (data_bytes(frame_set) + KIB);
}

static uint64_t kept_among(const struct oracle *oracle, uint64_t first, uint64_t count)
{
    return oracle_kept(oracle, first + count) - oracle_kept(oracle, first);
}

/* What an rx ring drops of a burst is always its end. */
static void note_drops(struct fake_port *fake_port, uint64_t count)
{
    struct generator *generator = &fake_port->generator;
    uint64_t first = counter_get(&fake_port->delivered) - count;
    fake_port->kept_dropped += kept_among(generator->oracle, first, count);
    if (fake_port->followed)
        fake_port->followed_dropped += kept_among(fake_port->followed, first, count);
    if (generator->flow_generator.turns)
        flow_generator_note_drops(&generator->flow_generator, first, count);
}

/* The counts can be checked under overload only by knowing which packets were dropped, and not just
 * how many. So the linker puts this between the daemon's receive loop and its rx ring. */
__typeof__(rx_ring_put) __real_rx_ring_put, __wrap_rx_ring_put;

void __wrap_rx_ring_put(struct rx_ring *rx_ring, const struct packet *packets, size_t count)
{
    uint64_t before = counter_get(&rx_ring->no_block);
    __real_rx_ring_put(rx_ring, packets, count);
    uint64_t dropped = counter_get(&rx_ring->no_block) - before;
    if (dropped && last_polled)
        note_drops(last_polled, dropped);
}

void fake_port_set_load(struct fake_port *fake_port, struct load load)
{
    fake_port->next_load = load;
    counter_add(&fake_port->loads_asked, 1);
}

static void begin_load(struct fake_port *fake_port)
{
    fake_port->load = fake_port->next_load;
    fake_port->pace = (struct pace){.packets_per_ns = fake_port->load.mpps / 1000,
                                    .ring_size = fake_port_ring_size(),
                                    .start_ns = clock_now()};
    counter_add(&fake_port->loads_begun, 1);
}

static uint16_t count_ready(struct fake_port *fake_port, uint16_t most)
{
    if (isinf(fake_port->load.mpps))
        return most;
    uint64_t missed = fake_port->pace.missed;
    uint64_t ready = pace_poll(&fake_port->pace, clock_now());
    if (fake_port->pace.missed != missed)
        counter_add(&fake_port->missed, fake_port->pace.missed - missed);
    return (uint16_t)MIN(ready, most);
}

static void run_control(struct fake_port *fake_port, uint16_t most)
{
    while (fake_port_has_begun(fake_port) && !signals_stop_requested())
        fake_port->pace.taken += count_ready(fake_port, most);
}

static void stamp(const struct fake_port *fake_port, uint8_t *frames[], uint16_t count)
{
    uint64_t number = counter_get(&fake_port->delivered);
    uint64_t polled_ns = fake_port->load.stamping == STAMPING_POLLED ? clock_now() : 0;
    for (uint16_t i = 0; i < count; i++)
        *(struct stamp *)frames[i] = (struct stamp){
            .ticks = stamp_ticks(polled_ns ? polled_ns : pace_due_ns(&fake_port->pace, i)),
            .number = (number + i) ^ (fake_port->damage == DAMAGE_ORDER),
            .queue = fake_port->generator.queue};
}

static void rewrite(const struct fake_port *fake_port, struct rte_mbuf *mbufs[], uint16_t count)
{
    uint8_t *frames[count];
    for (uint16_t i = 0; i < count; i++) {
        /* Not rte_pktmbuf_mtod, which would wait for the mbuf before asking for the frame. */
        frames[i] = (uint8_t *)(mbufs[i] + 1) + RTE_PKTMBUF_HEADROOM + fake_port->wrapping_bytes;
        rte_prefetch1(mbufs[i]);
        __builtin_prefetch(frames[i] + REWRITTEN_BYTES - 1, 1);
    }
    generator_vary(&fake_port->generator, counter_get(&fake_port->delivered), frames, count);
    if (fake_port->load.stamping)
        stamp(fake_port, frames, count);
}

static uint16_t supply(uint16_t port, uint16_t queue, struct rte_mbuf *mbufs[], uint16_t count,
                       uint16_t most, void *context)
{
    struct fake_port *fake_port = context;
    (void)port;
    (void)queue;
    /* A write there would wait for the end of any fork, which each reload makes. */
    if (last_polled != fake_port)
        last_polled = fake_port;
    if (!fake_port_has_begun(fake_port))
        begin_load(fake_port);
    if (fake_port->load.is_control) {
        run_control(fake_port, most);
        return 0;
    }
    count = count_ready(fake_port, most);
    if (!count || rte_mempool_get_bulk(fake_port->pool, (void **)mbufs, count))
        return 0;
    if (fake_port->load.stamping || generator_varies(&fake_port->generator))
        rewrite(fake_port, mbufs, count);
    fake_port->pace.taken += count;
    counter_add(&fake_port->delivered, count);
    return count;
}

static void put_tunnel(void *to, uint16_t frame_size)
{
    struct __attribute__((packed, aligned(2))) {
        struct rte_ether_hdr ethernet;
        struct rte_ipv4_hdr ip;
        struct rte_udp_hdr udp;
        struct rte_vxlan_hdr vxlan;
    } headers = {
        .ethernet.ether_type = RTE_BE16(RTE_ETHER_TYPE_IPV4),
        .ip = {.version_ihl = RTE_IPV4_VHL_DEF,
               .total_length = rte_cpu_to_be_16(TUNNEL_BYTES - RTE_ETHER_HDR_LEN + frame_size),
               .next_proto_id = IPPROTO_UDP},
        .udp = {.dst_port = RTE_BE16(RTE_VXLAN_DEFAULT_PORT),
                .dgram_len = rte_cpu_to_be_16(RTE_ETHER_VXLAN_HLEN + frame_size)},
        .vxlan.vx_flags = RTE_BE32(0x08000000),
    };
    static_assert(sizeof headers == TUNNEL_BYTES, "with no padding");
    memcpy(to, &headers, sizeof headers);
}

static void fill_pool(const struct fake_port *fake_port)
{
    const struct generator *generator = &fake_port->generator;
    for (size_t i = 0; i < generator->frame_set->count; i++) {
        size_t number = i ^ (fake_port->damage == DAMAGE_ORDER);
        uint16_t size = (uint16_t)generator_frame(generator, number)->size;
        struct rte_mbuf *mbuf = must(rte_pktmbuf_alloc(fake_port->pool));
        if (fake_port->wrapping_bytes)
            put_tunnel(must(rte_pktmbuf_append(mbuf, TUNNEL_BYTES)), size);
        uint8_t *data = must(rte_pktmbuf_append(mbuf, size));
        generator_copy(generator, number, data);
        if (fake_port->damage == DAMAGE_BYTES)
            data[size - 1] ^= 1;
        rte_pktmbuf_free(mbuf);
    }
}

int fake_port_attach(struct fake_port *fake_port, struct error *error)
{
    const struct generator *generator = &fake_port->generator;
    /* With no cache the pool is a plain queue, which keeps the frames in order lap after lap. */
    fake_port->pool = pool_create(
        &(struct pool_settings){
            .mbuf_count = (unsigned)generator->frame_set->count,
            .data_bytes = data_bytes(generator->frame_set),
            .flags = RTE_MEMPOOL_F_SP_PUT | RTE_MEMPOOL_F_SC_GET,
            .socket = SOCKET_ID_ANY,
            .memory = POOL_NO_DMA,
        },
        error);
    if (!fake_port->pool)
        return -1;
    fill_pool(fake_port);
    uint16_t port;
    if (rte_eth_dev_get_port_by_name(FAKE_PORT_DEVICE, &port) ||
        !rte_eth_add_rx_callback(port, (uint16_t)generator->queue, supply, fake_port))
        return fail(error, "cannot attach to queue %u of " FAKE_PORT_DEVICE, generator->queue);
    return 0;
}

uint64_t fake_port_expected_kept(const struct fake_port *fake_port, uint64_t cutoff_bytes)
{
    const struct generator *generator = &fake_port->generator;
    uint64_t delivered = counter_get(&fake_port->delivered);
    if (cutoff_bytes)
        return flow_generator_kept(&generator->flow_generator, generator->oracle, delivered,
                                   cutoff_bytes);
    return oracle_kept(generator->oracle, delivered) - fake_port->kept_dropped;
}

uint64_t fake_port_expected_followed(const struct fake_port *fake_port)
{
    return oracle_kept(fake_port->followed, counter_get(&fake_port->delivered)) -
           fake_port->followed_dropped;
}
