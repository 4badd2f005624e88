#include "port/dpdk/driver.h"

#include <stdlib.h>
#include <string.h>

#define MEMIF_BUFFER_BYTES 2048
#define MEMIF_BUFFER_KEY ",bsize="

#define IDS(...) ((const uint16_t[][2]){__VA_ARGS__, {0, 0}})
#define OVERSIZE "rx_oversize_errors"

/* From the sources of DPDK 22.11 and 24.11. */
static const struct driver drivers[] = {
    /* What is sent on a ring that its peer lacks would vanish. A frame that takes several buffers
     * leaves a flag in the ring, which joins two other frames a lap later. */
    {"net_memif", .is_virtual = true, .no_dma = true, .one_sender = true, .one_buffer = true,
     .errors_are_losses = true},
    {"net_ring", .is_virtual = true, .no_dma = true},
    {"net_null", .is_virtual = true, .no_dma = true},
    {"net_pcap", .is_virtual = true, .no_dma = true, .errors_are_reads = true, .one_queue = true,
     .on_interface = true, .fed_by_kernel = true},
    {"net_tap", .is_virtual = true, .no_dma = true, .hides_losses = true, .one_sender = true,
     .fed_by_kernel = true},
    {"net_af_xdp", .is_virtual = true, .on_interface = true, .fed_by_kernel = true,
     .errors_are_losses = true},
    {"net_af_packet", .is_virtual = true,
     .refusal = "this driver alters fragments and tags, and cuts long frames; give the "
                "interface's own name in its place"},

    {"net_bnxt", .vendor = 0x14e4, .longest_ring = 1024, .extra_rings = 4, .pauses_unasked = true},
    {"net_e1000_em", .pauses_unasked = true},
    {"net_e1000_igb", .pauses_unasked = true, .too_long_xstat = OVERSIZE},
    {"net_e1000_igb_vf", .hides_losses = true},
    {"net_ena", .hides_own_key = true, .needs_timers = true},
    {"net_i40e", .least_frame = 17, .too_long_xstat = OVERSIZE},
    {"net_iavf", .least_frame = 17},
    {"net_ice", .vendor = 0x8086,
     .ids = IDS({0x0dbd, 0x0dbd}, {0x0dcd, 0x0dcd}, {0x124c, 0x124f}, {0x12d1, 0x12de},
                {0x151d, 0x151d}, {0x1591, 0x159b}, {0x1888, 0x1888}, {0x188a, 0x189a},
                {0x579c, 0x579f}),
     .firmware = "intel/ice/ddp/ice.pkg", .firmware_key = "safe-mode-support=1", .least_frame = 17,
     .too_long_xstat = OVERSIZE},
    {"net_igc", .pauses_unasked = true, .too_long_xstat = OVERSIZE},
    {"net_ixgbe", .too_long_xstat = OVERSIZE},
    {"net_ixgbe_vf", .power_of_two = true, .refuses_late = true, .host_limits_mtu = true,
     .hides_losses = true},
    {"net_mana", .vendor = 0x1414, .module = "mana", .hides_losses = true},
    {"net_mlx4", .vendor = 0x15b3, .ids = IDS({0x1003, 0x1007}), .module = "mlx4_core",
     .whole_frames = true, .hides_losses = true},
    {"mlx5_pci", .vendor = 0x15b3, .module = "mlx5_core", .least_frame = 19, .whole_frames = true,
     .steers_tunnels = true, .stamps_rightly = true, .errors_are_losses = true,
     .missed_xstat = "rx_phy_discard_packets", .too_long_ethtool = "rx_oversize_pkts_phy",
     .error_xstats = {"rx_phy_crc_errors", "rx_phy_in_range_len_errors", "rx_phy_symbol_errors"}},
    {"net_virtio", .hides_losses = true},
    {"net_vmxnet3", .vendor = 0x15ad, .extra_rings = 1, .power_of_two = true, .takes_rss_key = true,
     .errors_are_losses = true},
};

static const struct driver unlisted = {.name = ""};

const struct driver *driver_named(const char *name)
{
    for (const struct driver *driver = drivers; driver < drivers + COUNT_OF(drivers); driver++)
        if (strncmp(name, driver->name, strlen(driver->name) + !driver->is_virtual) == 0)
            return driver;
    return &unlisted;
}

static bool has_id(const struct driver *driver, uint16_t id)
{
    bool has = !driver->ids;
    for (size_t i = 0; !has && driver->ids[i][0]; i++)
        has = id >= driver->ids[i][0] && id <= driver->ids[i][1];
    return has;
}

const struct driver *driver_of_pci(uint16_t vendor, uint16_t id)
{
    for (const struct driver *driver = drivers; driver < drivers + COUNT_OF(drivers); driver++)
        if (vendor && driver->vendor == vendor && has_id(driver, id))
            return driver;
    return &unlisted;
}

int driver_check_timestamps(const struct driver *driver, enum timestamps timestamps,
                            struct error *error)
{
    if (timestamps == TIMESTAMPS_HOST || (driver && driver->stamps_rightly))
        return 0;
    return fail_usage(error, "timestamps from the NIC are known to be right only on mlx5, given by "
                             "its PCI address; use \"host\"");
}

int driver_check_queues(const char *kind, unsigned wanted, unsigned most, struct error *error)
{
    if (wanted <= most)
        return 0;
    return fail_usage(error, "it can have at most %u %s queue%s, not %u", most, kind,
                      most == 1 ? "" : "s", wanted);
}

int driver_check(const struct driver *driver, unsigned receive_queues, unsigned transmit_queues,
                 struct error *error)
{
    if (driver->refusal)
        return fail_usage(error, "%s", driver->refusal);
    if (driver->one_sender && driver_check_queues("transmit", transmit_queues, 1, error))
        return -1;
    return driver->one_queue ? driver_check_queues("receive", receive_queues, 1, error) : 0;
}

uint32_t driver_largest_frame(const struct driver *driver, const char *device)
{
    const char *key = strstr(device, MEMIF_BUFFER_KEY);
    if (!driver->one_buffer)
        return UINT32_MAX;
    return key ? (uint32_t)strtoul(key + strlen(MEMIF_BUFFER_KEY), NULL, 10) : MEMIF_BUFFER_BYTES;
}
