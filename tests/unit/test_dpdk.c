/* What only a NIC would present, made by hand on a ring port: whatever is sent there comes back. */
#include <rte_ethdev.h>

#include "base/clock.h"
#include "check.h"
#include "port/dpdk/dpdk.h"
#include "port/dpdk/nic_clock.h"

static struct settings *settings;
static struct port *ports[MAX_PORTS];
static struct dpdk_port *dpdk;
static struct doorbell doorbell;
static uint8_t buffer[MAX_PACKET_BYTES];

static int open_port(void **state)
{
    struct error error;
    (void)state;
    settings = settings_new();
    settings_add_port(settings, "ring", "net_ring0", &error);
    rule_add_sink(settings, settings_add_rule(settings, "all", &error),
                  (struct sink_ref){SINK_PORT, 0}, &error);
    if (ports_open(settings, ports, &error) || ports[0]->ops->start(ports[0], &error))
        return (int)error_report(&error);
    dpdk = CONTAINER_OF(ports[0], struct dpdk_port, port);
    return 0;
}

static int close_port(void **state)
{
    (void)state;
    ports_close(ports);
    settings_free(settings);
    return 0;
}

static void send_frame(uint32_t number, uint32_t size, uint64_t flags)
{
    struct sink *sink = &ports[0]->sink;
    struct packet packet = numbered(buffer, number, size, 0);
    struct rte_mbuf *mbuf;
    assert_int_equal(offer_one(sink, &packet), 1);
    if (!flags)
        return;
    assert_int_equal(rte_eth_rx_burst(dpdk->id, 0, &mbuf, 1), 1);
    mbuf->ol_flags = flags;
    mbuf->vlan_tci = 0x2042;
    mbuf->vlan_tci_outer = 0x0007;
    assert_int_equal(rte_eth_tx_burst(dpdk->id, 0, &mbuf, 1), 1);
}

/* Receives until the ring is empty, and returns the rx ring's first packet. */
static struct packet receive_all(uint64_t *accepted)
{
    static uint8_t arena[8 * MIB] CACHE_ALIGNED;
    struct rx_ring *rx_ring = rx_ring_new(&(struct rx_ring_settings){
        arena, 0, sizeof arena, 0, 1, MS, false, packer_streaming(), &doorbell, 0});
    atomic_bool stop = true;
    struct source *source = &ports[0]->source;
    struct error error;
    assert_int_equal(source->ops->receive(source, 0, rx_ring, &stop, &error), 0);
    rx_ring_end(rx_ring);
    *accepted = rx_ring->accepted;
    rx_ring_free(rx_ring);
    struct gpucap_info info = block_infos((const struct gpucap_header *)arena)[0];
    return (struct packet){arena + info.offset, info.size, info.wire_length, 0};
}

TEST(stripped_tags_go_back_where_they_were)
{
    static const uint8_t tags[] = {0x88, 0xa8, 0x00, 0x07, 0x81, 0x00, 0x20, 0x42};
    static const uint32_t sizes[] = {60, 9014, MAX_PACKET_BYTES - sizeof tags};
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        uint32_t size = sizes[i / 2];
        uint32_t added = i % 2 ? 8 : 4;
        uint64_t accepted;
        send_frame(9, size,
                   RTE_MBUF_F_RX_VLAN_STRIPPED | (i % 2 ? RTE_MBUF_F_RX_QINQ_STRIPPED : 0));
        struct packet packet = receive_all(&accepted);
        assert_int_equal(accepted, 1);
        assert_int_equal(packet.size, size + added);
        assert_int_equal(packet.wire_length, size + added);
        assert_memory_equal(packet.data, buffer, 12);
        assert_memory_equal(packet.data + 12, tags + sizeof tags - added, added);
        assert_memory_equal(packet.data + 12 + added, buffer + 12, size - 12);
    }
}

TEST(a_ring_that_nobody_drains_leaks_no_mbuf)
{
    struct sink *sink = &ports[0]->sink;
    struct packet packet = numbered(buffer, 1, 3000, 0);
    uint64_t queued = 0;
    uint64_t received = 0;
    for (unsigned i = 0; i < 100 * dpdk->transmit_pool->size; i++)
        queued += offer_one(sink, &packet);
    assert_in_range(queued, 1024, dpdk->transmit_pool->size);
    for (uint64_t accepted = 1; accepted; received += accepted) {
        sink->ops->push(sink, true);
        receive_all(&accepted);
    }
    assert_int_equal(received, queued);
    assert_int_equal(rte_mempool_in_use_count(dpdk->transmit_pool), 0);
}

TEST(nic_stamps_follow_a_drifting_clock)
{
    struct nic_clock clock = {0};
    double ticks = 1e15;
    uint64_t now_ns = 1000 * SECOND;
    assert_int_equal(nic_clock_convert(&clock, 5, now_ns), now_ns);
    for (int period = 0; period < 1000; period++) {
        double ticks_per_ns = 0.15625 * (1 + period * 1e-7);
        assert_true(nic_clock_is_due(&clock, now_ns));
        nic_clock_sample(&clock, (uint64_t)ticks, now_ns - 500, now_ns + 500);
        uint64_t stamp = (uint64_t)(ticks + 60e6 * ticks_per_ns);
        if (period)
            assert_in_range(nic_clock_convert(&clock, stamp, now_ns + 70 * MS),
                            now_ns + 60 * MS - US, now_ns + 60 * MS + US);
        ticks += 100e6 * ticks_per_ns;
        now_ns += 100 * MS;
    }
    /* A stamp in some other unit, and a reading during which the thread was preempted. */
    assert_int_equal(nic_clock_convert(&clock, 12345, now_ns), now_ns);
    nic_clock_sample(&clock, (uint64_t)ticks, now_ns, now_ns + MS);
    assert_int_equal(clock.host_ns, now_ns - 100 * MS);
}

TEST(an_idle_queue_wakes_before_its_link_can_fill_the_ring)
{
    /* At 10 Gbit/s the smallest frames come 67.2 ns apart. */
    assert_in_range(dpdk_longest_sleep(8, 4096, 10000), 100 * US, 4096 * 672 / 10 / 2);
    assert_in_range(dpdk_longest_sleep(8, 1024, 10000), 25 * US, 1024 * 672 / 10 / 2);
    assert_in_range(dpdk_longest_sleep(8, 4096, 100000), 50 * US, 100 * US);
    assert_int_equal(dpdk_longest_sleep(1, 4096, 1000), 800 * US);
    assert_int_equal(dpdk_longest_sleep(8, 4096, 0), 4 * MS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stripped_tags_go_back_where_they_were),
        cmocka_unit_test(a_ring_that_nobody_drains_leaks_no_mbuf),
        cmocka_unit_test(nic_stamps_follow_a_drifting_clock),
        cmocka_unit_test(an_idle_queue_wakes_before_its_link_can_fill_the_ring),
    };
    return cmocka_run_group_tests(tests, open_port, close_port);
}
