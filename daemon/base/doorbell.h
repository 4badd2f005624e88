/* A doorbell lets a consumer sleep when it has no work, at the cost of a system call only when it
 * does sleep. It works across processes, and no value that another process writes into it is
 * harmful.
 *
 *     uint32_t ticket = doorbell_ticket(doorbell);
 *     if (!find_work())
 *         doorbell_wait(doorbell, ticket, ...);
 */
#pragma once

#include <stdatomic.h>

#include "base/common.h"

struct doorbell {
    _Atomic uint32_t rings;
    _Atomic uint32_t sleepers;
} CACHE_ALIGNED;

static inline uint32_t doorbell_ticket(struct doorbell *doorbell)
{
    return atomic_load(&doorbell->rings);
}

/* Call after publishing work. Wakes one sleeper. */
void doorbell_ring(struct doorbell *doorbell);
void doorbell_ring_all(struct doorbell *doorbell);

/* Returns once the doorbell has rung since `ticket` was taken, or after `timeout_ns`, or on a
 * signal. It spins for the first `spin_ns` of that time. */
void doorbell_wait(struct doorbell *doorbell, uint32_t ticket, uint64_t spin_ns,
                   uint64_t timeout_ns);
