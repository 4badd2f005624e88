#include "base/doorbell.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

static void ring(struct doorbell *doorbell, int wake_count)
{
    /* Sequentially consistent, as is the pair in doorbell_wait: either this sees the sleeper, or
     * the sleeper's futex call sees this ring. */
    atomic_fetch_add(&doorbell->rings, 1);
    if (atomic_load(&doorbell->sleepers))
        syscall(SYS_futex, &doorbell->rings, FUTEX_WAKE, wake_count, NULL, NULL, 0);
}

void doorbell_ring(struct doorbell *doorbell)
{
    ring(doorbell, 1);
}

void doorbell_ring_all(struct doorbell *doorbell)
{
    ring(doorbell, INT_MAX);
}

void doorbell_wait(struct doorbell *doorbell, uint32_t ticket, uint64_t spin_ns,
                   uint64_t timeout_ns)
{
    spin_ns = MIN(spin_ns, timeout_ns);
    for (uint64_t start = clock_now(); clock_now() - start < spin_ns; cpu_relax())
        if (doorbell_ticket(doorbell) != ticket)
            return;
    if (spin_ns == timeout_ns)
        return;
    struct timespec timeout = clock_timespec(timeout_ns - spin_ns);
    atomic_fetch_add(&doorbell->sleepers, 1);
    syscall(SYS_futex, &doorbell->rings, FUTEX_WAIT, ticket, &timeout, NULL, 0);
    atomic_fetch_sub(&doorbell->sleepers, 1);
}
