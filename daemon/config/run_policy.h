/* How a run behaves, which follows from whether its packets come from ports or from files. A link
 * does not wait and cannot be read again; a file does and can. */
#pragma once

#include "config/settings.h"

struct run_policy {
    /* Every stage waits for room in the next, so nothing is dropped, and no event is held back. */
    bool is_blocking;
    /* Flows and history go by the packets' stamps, so the result depends on nothing else. */
    bool uses_packet_time;
    /* A fault that spoils the result fails the run. Otherwise the run goes on, degraded. */
    bool fails_on_faults;
    /* The datapath has helpers on the cores that receive leaves over. */
    bool has_helpers;
    /* A service on ports: it reloads, answers clients and keeps a standby worker. */
    bool is_lasting;
};

static inline struct run_policy run_policy_of(const struct settings *settings)
{
    if (settings->input)
        return (struct run_policy){
            .is_blocking = true, .uses_packet_time = true, .fails_on_faults = true};
    return (struct run_policy){.has_helpers = true, .is_lasting = settings->service};
}
