/* The memory that a kernel is given on the CPU. Each part lies between guards, so that a kernel
 * that runs off it faults rather than harms. Its copy of a block is:
 *
 *     header, packets | slack | infos | times | kit
 *
 * The tables are moved away from the packets so that --sanitize can tell the two apart. */
#pragma once

#include "block/layout.h"
#include "worker/backend.h"

#define GUARD_BYTES MIB
#define SCRATCH_INFOS (BLOCK_MAX_BYTES + KERNEL_SLACK_BYTES)
#define SCRATCH_TIMES (SCRATCH_INFOS + BLOCK_PACKETS * sizeof(struct gpucap_info))
#define SCRATCH_KIT (SCRATCH_TIMES + BLOCK_PACKETS * sizeof(uint64_t))
