#include "port/watch.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"

/* A failed opening is slow, and DPDK logs each one. */
#define RETRY_LEAST_NS (250 * MS)
#define RETRY_MOST_NS (16 * SECOND)

static void watch_open(struct port *port)
{
    struct error error;
    if (port->ops->check_open(port, &error)) {
        TEXT_SET(port->problem, error.text);
        TEXT_SET(port->why_lost, error.text);
        port->state = PORT_CLOSING;
        return;
    }
    TEXT_SET(port->problem, port->ops->check_device(port, &error) ? error.text : "");
    if (port->ops->tend)
        port->ops->tend(port);
}

static void watch_closed(struct port *port)
{
    struct error error;
    if (port->ops->check_device(port, &error)) {
        TEXT_SET(port->problem, error.text);
        port->retry_ns = port->retry_delay_ns = 0;
        return;
    }
    if (clock_now() < port->retry_ns)
        return;
    port->state = PORT_OPENING;
    if (port->ops->reopen(port, &error) == 0) {
        port->retry_ns = port->retry_delay_ns = 0;
        *port->problem = '\0';
        port->state = PORT_OPEN;
        port_await_drain(port);
        return;
    }
    port->ops->close(port);
    port->state = PORT_CLOSED;
    fail_within(&error, "cannot open it again");
    TEXT_SET(port->problem, error.text);
    port->retry_delay_ns = MIN(MAX(2 * port->retry_delay_ns, RETRY_LEAST_NS), RETRY_MOST_NS);
    port->retry_ns = clock_now() + port->retry_delay_ns;
}

void port_watch_link(struct port *port)
{
    bool down = port->state != PORT_OPEN || !port->ops->link_is_up(port);
    if (down != port->link_was_down)
        log_info("%s: link is %s", port->settings->name, down ? "down" : "up");
    port->sink.is_down = port->link_was_down = down;
}

enum port_news port_watch(struct port *port, bool stopping)
{
    char before[sizeof port->problem];
    TEXT_SET(before, port->problem);
    /* A port that no rule has named yet costs no packet, whatever its device does. */
    if (port->state == PORT_OPEN && (port->use.receives || port->transmits))
        watch_open(port);
    if (port->state == PORT_CLOSING && !port->users && !port->undrained) {
        port->ops->close(port);
        port->state = PORT_CLOSED;
    } else if (port->state == PORT_CLOSED && port->use.resumes && !stopping) {
        watch_closed(port);
    }
    port_watch_link(port);

    /* Such a port's receive thread ends the run, with the reason. */
    if (!port->use.resumes && port->state != PORT_OPEN)
        return PORT_NEWS_NONE;
    if (!*before != !*port->problem)
        return *before ? PORT_NEWS_RESUMED : PORT_NEWS_LOST;
    if (strcmp(before, port->problem) != 0)
        log_warning("port \"%s\": %s", port->settings->name, port->problem);
    return PORT_NEWS_NONE;
}
