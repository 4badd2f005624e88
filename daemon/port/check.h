/* What can be known of ports without opening them. */
#pragma once

#include "config/settings.h"

/* Refuses ports that could not be opened as the settings ask. A device that is absent passes, since
 * it may yet appear. */
int ports_check(const struct settings *settings, struct error *error);

/* The receive queues that the port would have, at least. */
unsigned port_expected_queues(const struct port_settings *port);
