#include "port/kernel/kernel.h"

#include <net/if.h>
#include <net/if_arp.h>
#include <stdlib.h>
#include <string.h>

#include "port/device.h"
#include "port/kernel/ethtool.h"
#include "port/kernel/interface.h"

static int start(struct port *port, struct error *error)
{
    struct kernel_port *kernel = CONTAINER_OF(port, struct kernel_port, port);
    struct interface_details details = {0};
    kernel->index = interface_index(port->settings->device);
    port->link_mbps = ethtool_speed(port->settings->device);
    interface_read_details(kernel->index, &details);
    rise_begin(&kernel->errors, details.errors);
    return port->use.receives ? rings_open(&kernel->rings, port, error) : 0;
}

static struct source_counts count(struct port *port)
{
    struct kernel_port *kernel = CONTAINER_OF(port, struct kernel_port, port);
    struct interface_details details;
    if (port->use.receives && interface_read_details(kernel->index, &details))
        rise_follow(&kernel->errors, details.errors);
    return (struct source_counts){
        (int64_t)(counter_get(&kernel->missed) + fanout_group_missed(&kernel->rings.group)),
        kernel->is_interface ? (int64_t)kernel->errors.total : COUNT_UNKNOWN, 0};
}

static bool link_is_up(struct port *port)
{
    return !CONTAINER_OF(port, struct kernel_port, port)->is_interface ||
           interface_flags(port->settings->device) & IFF_RUNNING;
}

static int check_device(struct port *port, struct error *error)
{
    const struct kernel_port *kernel = CONTAINER_OF(port, struct kernel_port, port);
    const char *name = port->settings->device;
    if (!kernel->is_interface)
        return 0;
    if (interface_check_up(name, error))
        return -1;
    return port->transmits ? kernel_transmit_check(name, port->use, error) : 0;
}

static int check_open(struct port *port, struct error *error)
{
    const struct kernel_port *kernel = CONTAINER_OF(port, struct kernel_port, port);
    if (kernel->is_interface && interface_check_same(port->settings->device, kernel->index, error))
        return -1;
    return kernel->failed ? fail(error, "%s", kernel->failure) : 0;
}

static void tend(struct port *port)
{
    rings_tend(&CONTAINER_OF(port, struct kernel_port, port)->rings);
}

static void close_port(struct port *port)
{
    struct kernel_port *kernel = CONTAINER_OF(port, struct kernel_port, port);
    rings_close(&kernel->rings);
    kernel->failed = false;
}

static void free_port(struct port *port)
{
    struct kernel_port *kernel = CONTAINER_OF(port, struct kernel_port, port);
    kernel_sink_ops.finish(&port->sink);
    close_port(port);
    if (!kernel->stuck)
        free(kernel);
}

int kernel_check(const struct port_settings *settings, struct port_use use, struct error *error)
{
    if ((use.receives && settings->queues > 1) || settings->transmit_queues > 1)
        return fail_usage(error,
                          "an interface shared with the host has one queue to %s; for more, give "
                          "gpucap the NIC's PCI address, or put xdp: before the name",
                          settings->transmit_queues > 1 ? "transmit" : "receive");
    if (use.transmits && settings->direction == DIRECTION_OUT)
        return fail_usage(error, "with -Q out, it would receive what is forwarded to it");
    return use.transmits ? kernel_transmit_check(settings->device, use, error) : 0;
}

struct port *kernel_port_open(const struct port_settings *settings, struct port_use use,
                              struct error *error)
{
    static const struct port_ops ops = {
        .start = start,
        .open_transmit = kernel_transmit_open,
        .receive = kernel_receive,
        .count = count,
        .link_is_up = link_is_up,
        .check_device = check_device,
        .check_open = check_open,
        .tend = tend,
        .close = close_port,
        .reopen = start,
        .free = free_port,
    };
    struct kernel_port *kernel = allocate(sizeof *kernel);
    struct port *port = &kernel->port;
    port->ops = &ops;
    port->settings = settings;
    port->use = use;
    port->source = (struct source){.ops = &port_source_ops, .queue_count = 1, .in_cache = true};
    port->sink.ops = &kernel_sink_ops;
    port->sink.queue_count = 1;
    kernel->socket = -1;
    kernel->index = interface_index(settings->device);
    kernel->is_interface = kernel->index || !use.receives;
    if (use.receives && rings_probe(settings, &port->source, error)) {
        free_port(port);
        return NULL;
    }
    return port;
}

int kernel_expected_dlt(const char *device)
{
    if (strcmp(device, DEVICE_ANY) == 0)
        return DLT_LINUX_SLL2;
    int hardware = interface_hardware(device);
    return hardware == ARPHRD_NONE || hardware == ARPHRD_TUNNEL || hardware == ARPHRD_SIT
               ? DLT_RAW
               : DLT_EN10MB;
}
