/* How long a flow may pause. An explicit flow_timeout is all three. */
#pragma once

#include <stdint.h>

struct flow_timeouts {
    uint64_t counted_ns; /* before a rule that does not follow it counts its bytes afresh */
    uint64_t other_ns;   /* before it ends, with its history, unless it is followed and open */
    uint64_t followed_ns;
};
