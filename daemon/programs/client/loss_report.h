#pragma once

#include "capture/store/losses.h"

/* Warns of those that may touch a time range, once for each cause. `sensor` is NULL for this host.
 */
void loss_report(const struct losses *losses, const char *sensor, uint64_t from_ns, uint64_t to_ns);
