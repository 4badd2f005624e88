#include "pipeline/core_share.h"

#include "base/clock.h"

#define PERIOD_LEAST_NS (20 * MS)
/* Cores are given at once and taken back one by one, so that the next burst finds them free. */
#define RETURN_NS SECOND

unsigned core_share_update(struct core_share *share, uint64_t now_ns, uint64_t cpu_ns,
                           uint64_t own_ns)
{
    uint64_t period_ns = now_ns - share->looked_ns;
    if (period_ns < PERIOD_LEAST_NS)
        return share->cores;
    /* The time of a thread that has ended is no longer known. */
    if (share->looked_ns && own_ns >= share->own_ns) {
        uint64_t all_ns = cpu_ns - share->cpu_ns;
        uint64_t others_ns = all_ns - MIN(all_ns, own_ns - share->own_ns);
        unsigned used = (unsigned)((others_ns + period_ns / 2) / period_ns);
        if (used >= share->cores || now_ns - share->needed_ns >= RETURN_NS) {
            share->cores = used >= share->cores ? used : share->cores - 1;
            share->needed_ns = now_ns;
        }
    }
    share->looked_ns = now_ns;
    share->cpu_ns = cpu_ns;
    share->own_ns = own_ns;
    return share->cores;
}
