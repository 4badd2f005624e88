/* What on this host would stop or slow the ports. Nothing here changes anything. */
#pragma once

#include "port/dpdk/memory.h"

/* For --check: warns of all of it. */
void host_check(const struct settings *settings);

/* Before a start: warns of what will slow or harm it, and fails if its memory cannot work. Whether
 * a NIC is ready is left to DPDK, which knows more drivers. */
int host_check_start(const struct settings *settings, const struct memory_plan *plan,
                     struct error *error);

/* These give the likely cause once DPDK has failed, to start or to probe a NIC, and return -1. */
int host_explain_start(const struct settings *settings, struct error *error);
int host_explain_nic(const char *device, struct error *error);

/* For what answers without starting DPDK, which alone knows its drivers. */
void host_warn_of_unknown_driver(const char *device);
