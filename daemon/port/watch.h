/* Follows a port's device as it goes down, is deleted and returns. */
#pragma once

#include "port/port.h"

enum port_news {
    PORT_NEWS_NONE,
    PORT_NEWS_LOST, /* its `problem` says why */
    PORT_NEWS_RESUMED,
};

/* Main thread, regularly, holding the pipeline's lock. Keeps `problem` and the link up to date,
 * closes a device that is lost, and unless the run is `stopping`, opens it again when it can. */
enum port_news port_watch(struct port *port, bool stopping);

/* The part of that which looks at the link, and logs a change. */
void port_watch_link(struct port *port);
