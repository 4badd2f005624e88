#include "port/port.h"

#include "base/clock.h"
#include "port/check.h"
#include "port/device.h"
#include "port/dpdk/dpdk.h"
#include "port/dpdk/eal.h"
#include "port/kernel/kernel.h"

#define REST_NS MS

static bool reloads(const struct settings *settings)
{
    return settings->service && !settings->input;
}

struct port_use port_use_of(const struct settings *settings, unsigned index)
{
    bool receives = settings->ports[index].receive && !settings->input;
    bool forwards = false;
    for (unsigned i = 0; i < settings->port_count; i++)
        forwards |= settings_port_transmits(settings, i);
    return (struct port_use){
        .receives = receives,
        .transmits = settings_port_transmits(settings, index),
        .prompt = forwards || reloads(settings),
        .spins = settings->idle == IDLE_POLL,
        .patient = settings->input != NULL,
        .resumes = settings->service || !receives,
    };
}

bool port_is_used(const struct settings *settings, unsigned index)
{
    struct port_use use = port_use_of(settings, index);
    return use.receives || use.transmits || reloads(settings);
}

int ports_open(const struct settings *settings, struct port *ports[MAX_PORTS], struct error *error)
{
    if (ports_check(settings, error))
        return -1;
    for (unsigned i = 0; i < settings->port_count; i++) {
        const struct port_settings *port = &settings->ports[i];
        struct port_use use = port_use_of(settings, i);
        if (!port_is_used(settings, i))
            continue;
        if (device_kind(port->device) == DEVICE_KERNEL)
            ports[i] = kernel_port_open(port, use, error);
        else if (eal_start(settings, error) == 0)
            ports[i] = dpdk_port_open(port, use, error);
        if (!ports[i])
            return fail_within(error, "%s", port->device);
        ports[i]->destination.place = port->device;
        if (use.transmits && port_open_transmit(ports[i], error))
            return -1;
    }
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

int port_open_transmit(struct port *port, struct error *error)
{
    if (port->transmits)
        return 0;
    if (port->state != PORT_OPEN)
        return fail(error, "cannot begin to forward to %s: %s", port->settings->device,
                    port->problem);
    if (port->ops->open_transmit(port, error))
        return fail_within(error, "%s", port->settings->device);
    port->transmits = true;
    return 0;
}

int port_expected_dlt(const char *device)
{
    return device_kind(device) == DEVICE_KERNEL ? kernel_expected_dlt(device) : DLT_EN10MB;
}

static void rest(struct port *port, struct lane *lane)
{
    /* A port that is being opened may have packets already. */
    uint64_t now_ns = clock_now();
    enum port_state state = port->state;
    lane_tick(lane, now_ns, state == PORT_CLOSING || state == PORT_CLOSED ? now_ns : 0);
    clock_sleep(REST_NS);
}

static int receive(struct source *source, unsigned queue, struct lane *lane,
                   const atomic_bool *stop, struct error *error)
{
    struct port *port = CONTAINER_OF(source, struct port, source);
    do {
        if (port_enter(port)) {
            port->ops->receive(port, queue, lane, stop);
            port_leave(port);
        } else {
            rest(port, lane);
        }
        if (!port->use.resumes && port->state != PORT_OPEN)
            return queue ? 0 : fail(error, "%s: %s", port->settings->name, port->why_lost);
    } while (!*stop);
    return 0;
}

static int64_t missed(struct source *source)
{
    struct port *port = CONTAINER_OF(source, struct port, source);
    return port->ops->missed(port);
}

const struct source_ops port_source_ops = {receive, missed};
