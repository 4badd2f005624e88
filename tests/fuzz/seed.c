/* In place of the daemon's random one, so that a run can be repeated. */
#include "flow/plan.h"

uint64_t flow_seed(void)
{
    return 1;
}
