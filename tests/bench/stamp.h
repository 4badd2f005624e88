/* What the fake port writes over a frame's MAC addresses, for the null port to read. */
#pragma once

#include "base/common.h"

#define STAMP_TICK_NS 64

struct stamp {
    uint32_t ticks;
    uint64_t number : 56; /* among its queue's packets */
    uint64_t queue : 8;   /* where an unstamped frame has its queue's mark */
} __attribute__((packed, may_alias));

static inline uint32_t stamp_ticks(uint64_t time_ns)
{
    return (uint32_t)(time_ns / STAMP_TICK_NS);
}

/* Ticks wrap, so the two times must be within two minutes of each other. */
static inline int32_t stamp_ticks_between(uint32_t earlier, uint32_t later)
{
    return (int32_t)(later - earlier);
}
