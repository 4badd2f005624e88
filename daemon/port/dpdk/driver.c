#include "port/dpdk/driver.h"

#include <stdlib.h>
#include <string.h>

#define MEMIF_BUFFER_BYTES 2048
#define MEMIF_BUFFER_KEY ",bsize="

static const struct driver drivers[] = {
    /* What is sent on a ring that its peer lacks would vanish. A frame that takes several buffers
     * leaves a flag in the ring, which joins two other frames a lap later. */
    {"net_memif", .no_dma = true, .one_sender = true, .one_buffer = true},
    {"net_ring", .no_dma = true},
    {"net_null", .no_dma = true},
    {"net_pcap", .no_dma = true, .errors_are_reads = true, .one_queue = true, .on_interface = true},
    {"net_tap", .no_dma = true, .hides_losses = true, .one_sender = true},
    {"net_af_xdp", .on_interface = true},
    {"net_af_packet", .refusal =
                          "this driver alters fragments and tags, and cuts long frames; give the "
                          "interface's own name in its place"},
};

const struct driver *driver_named(const char *name)
{
    static const struct driver nic = {.name = ""};
    for (size_t i = 0; i < COUNT_OF(drivers); i++)
        if (strncmp(name, drivers[i].name, strlen(drivers[i].name)) == 0)
            return &drivers[i];
    return &nic;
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
