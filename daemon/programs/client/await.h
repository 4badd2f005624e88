/* Waits until a running gpucapd has written the packets that it had received when the wait began.
 */
#pragma once

#include "config/capture.h"

struct awaiting {
    const char *socket; /* NULL if the settings have none */
    uint64_t timeout_ns;
    bool allows_for_history; /* its delay, up to a minute, is added to the timeout */
};

enum awaited {
    AWAITED_ALL,
    AWAITED_IN_VAIN, /* some are still queued */
    AWAITED_NOBODY,  /* no daemon that has these files could be asked */
};

/* Only packets before `to_ns` matter. With the last two results, `reason` says why. */
enum awaited await_backlog(const struct awaiting *awaiting, const struct capture_settings *capture,
                           uint64_t to_ns, struct error *reason);
