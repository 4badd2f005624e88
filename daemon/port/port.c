#include "port/port.h"

#include "base/clock.h"
#include "base/signals.h"
#include "block/link.h"
#include "config/run_policy.h"
#include "port/check.h"
#include "port/device.h"
#include "port/dpdk/dpdk.h"
#include "port/dpdk/eal.h"
#include "port/host.h"
#include "port/kernel/kernel.h"
#include "port/placement.h"
#include "port/watch.h"

#define REST_NS MS
/* 10GBASE-T takes several seconds to train. */
#define LINK_PATIENCE_S 10
#define LINK_LOOK_NS (20 * MS)

struct port_use port_use_of(const struct settings *settings, unsigned index)
{
    bool receives = settings->ports[index].receive && !settings->input;
    struct run_policy run = run_policy_of(settings);
    bool forwards = false;
    for (unsigned i = 0; i < settings->port_count; i++)
        forwards |= settings_port_transmits(settings, i);
    return (struct port_use){
        .receives = receives,
        .transmits = settings_port_transmits(settings, index),
        .may_transmit = settings_port_transmits(settings, index) || run.is_lasting,
        .prompt = forwards || run.is_lasting || settings->ports[index].immediate,
        .spins = settings->idle == IDLE_POLL,
        .is_blocking = run.is_blocking,
        .resumes = settings->service || !receives,
    };
}

bool port_is_used(const struct settings *settings, unsigned index)
{
    struct port_use use = port_use_of(settings, index);
    return use.receives || use.may_transmit;
}

static struct port *open_port(const struct settings *settings, unsigned index, struct error *error)
{
    const struct port_settings *port = &settings->ports[index];
    struct port_use use = port_use_of(settings, index);
    if (device_kind(port->device) == DEVICE_KERNEL)
        return kernel_port_open(port, use, error);
    return dpdk_port_open(port, use, error);
}

static bool needs_dpdk(const struct settings *settings)
{
    bool needs = false;
    for (unsigned i = 0; i < settings->port_count; i++)
        needs |=
            port_is_used(settings, i) && device_kind(settings->ports[i].device) != DEVICE_KERNEL;
    return needs;
}

int ports_open(const struct settings *settings, struct port *ports[MAX_PORTS], struct error *error)
{
    struct memory_plan plan;
    if (ports_check(settings, error))
        return -1;
    placement_settle(settings);
    memory_plan(settings, &plan);
    if (host_check_start(settings, &plan, error))
        return -1;
    if (needs_dpdk(settings) && eal_start(settings, &plan, error))
        return host_explain_start(settings, error);
    for (unsigned i = 0; i < settings->port_count; i++) {
        if (!port_is_used(settings, i))
            continue;
        if (!(ports[i] = open_port(settings, i, error)))
            return fail_within(error, "%s", settings->ports[i].device);
        ports[i]->sink.place = settings->ports[i].device;
        if (ports[i]->use.transmits && port_open_transmit(ports[i], error))
            return -1;
    }
    return 0;
}

static int start_those(struct port *ports[MAX_PORTS], bool that_receive, struct error *error)
{
    for (unsigned i = 0; i < MAX_PORTS; i++) {
        if (!ports[i] || ports[i]->use.receives != that_receive)
            continue;
        if (ports[i]->ops->start(ports[i], error))
            return fail_within(error, "%s", ports[i]->settings->device);
        port_await_drain(ports[i]);
    }
    return 0;
}

/* A NIC resets its link as it starts. Live packets count as `link_down` until that is back. */
static int await_link(struct port *port, uint64_t deadline_ns, struct error *error)
{
    while (port->link_was_down && clock_now() < deadline_ns && !signals_stop_requested()) {
        clock_sleep(LINK_LOOK_NS);
        port_watch_link(port);
    }
    if (port->link_was_down && port->use.is_blocking)
        return fail(error, "%s: it has no link after %d s; check its cable and the far end",
                    port->settings->device, LINK_PATIENCE_S);
    return 0;
}

int ports_start(struct port *ports[MAX_PORTS], struct error *error)
{
    if (start_those(ports, false, error))
        return -1;
    uint64_t deadline_ns = clock_now() + LINK_PATIENCE_S * SECOND;
    for (unsigned i = 0; i < MAX_PORTS; i++) {
        struct port *port = ports[i];
        if (port && !port->use.receives && port->use.transmits &&
            device_kind(port->settings->device) == DEVICE_PCI &&
            await_link(port, deadline_ns, error))
            return -1;
    }
    if (start_those(ports, true, error))
        return -1;
    /* A group must know before its first packet. */
    for (unsigned i = 0; i < MAX_PORTS; i++)
        if (ports[i] && ports[i]->use.transmits && ports[i]->state == PORT_OPEN)
            ports[i]->sink.is_down = !ports[i]->ops->link_is_up(ports[i]);
    return 0;
}

void ports_close(struct port *ports[MAX_PORTS])
{
    for (unsigned i = 0; i < MAX_PORTS; i++) {
        if (ports[i])
            ports[i]->ops->free(ports[i]);
        ports[i] = NULL;
    }
}

unsigned port_line_rate(struct port *port)
{
    /* A NIC gives its speed along with its link. */
    if (port->state == PORT_OPEN)
        port->ops->link_is_up(port);
    return port->link_mbps;
}

int port_open_transmit(struct port *port, struct error *error)
{
    if (port->transmits)
        return 0;
    if (port->state != PORT_OPEN)
        return fail(error, "cannot begin to forward to %s: %s", port->settings->device,
                    port->problem);
    port->sink.strips = port->settings->strip;
    if (port->ops->open_transmit(port, error))
        return fail_within(error, "%s", port->settings->device);
    port->transmits = true;
    return 0;
}

int port_expected_dlt(const struct port_settings *port)
{
    if (port->dlt != DLT_OF_DEVICE)
        return port->dlt;
    return device_kind(port->device) == DEVICE_KERNEL ? kernel_expected_dlt(port->device)
                                                      : DLT_EN10MB;
}

bool port_has_direction(const struct port_settings *port)
{
    return device_kind(port->device) == DEVICE_KERNEL;
}

int port_list_link_types(const struct port_settings *port, FILE *out, struct error *error)
{
    bool is_kernels = device_kind(port->device) == DEVICE_KERNEL;
    if (!is_kernels && device_is_absent(port->device))
        return fail(error, "%s: no such device; -D lists them", port->device);
    host_warn_of_unknown_driver(port->device);
    int *dlts = NULL;
    int count = is_kernels ? rings_list_dlts(port, &dlts, error) : 1;
    if (count < 0)
        return fail_within(error, "%s", port->device);
    fprintf(out, "Data link types for %s (use option -y to set):\n", port->device);
    for (int i = 0; i < count; i++) {
        struct link link = {.dlt = dlts ? dlts[i] : DLT_EN10MB};
        fprintf(out, "  %s (%s)\n", link_name(&link),
                pcap_datalink_val_to_description_or_dlt(link.dlt));
    }
    pcap_free_datalinks(dlts);
    return 0;
}

static void rest(struct port *port, struct rx_ring *rx_ring)
{
    /* A port that is being opened may have packets already. */
    uint64_t now_ns = clock_now();
    enum port_state state = port->state;
    rx_ring_tick(rx_ring, now_ns, state == PORT_CLOSING || state == PORT_CLOSED ? now_ns : 0);
    clock_sleep(REST_NS);
}

static int receive(struct source *source, unsigned queue, struct rx_ring *rx_ring,
                   const atomic_bool *stop, struct error *error)
{
    struct port *port = CONTAINER_OF(source, struct port, source);
    uint64_t own = UINT64_C(1) << queue;
    do {
        bool has_entered = port_enter(port);
        if (has_entered || port->undrained & own) {
            port->ops->receive(port, queue, rx_ring, stop);
            port->undrained &= ~own;
            if (has_entered)
                port_leave(port);
        } else {
            rest(port, rx_ring);
        }
        if (!port->use.resumes && port->state != PORT_OPEN)
            return queue ? 0 : fail(error, "%s: %s", port->settings->name, port->why_lost);
    } while (!*stop);
    return 0;
}

static struct source_counts count(struct source *source)
{
    struct port *port = CONTAINER_OF(source, struct port, source);
    return port->ops->count(port);
}

const struct source_ops port_source_ops = {receive, count};
