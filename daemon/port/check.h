/* What can be known of ports without opening them. */
#pragma once

#include "config/settings.h"

/* Refuses ports that could not be opened as the settings ask. A device that is absent passes, since
 * it may yet appear. */
int ports_check(const struct settings *settings, struct error *error);

/* Warns of each device that the run needs and that is absent. */
void ports_warn_of_absent(const struct settings *settings);

/* The receive queues that the port would have, at least. */
unsigned port_expected_queues(const struct port_settings *port);
