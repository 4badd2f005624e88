/* The blocks of one or more batches, for one launch. Host code includes this file too. */
#ifndef GPUCAP_DEVICE_JOINT_H
#define GPUCAP_DEVICE_JOINT_H

#include "block/batch.h"
#include "block/undecoded.h"

struct joint_block {
    uint8_t *block;
    const uint8_t *source; /* in the arena: the launch first copies `fetch_bytes` from here */
    uint32_t *count;
    struct verdict *verdicts;
    struct tally *tally; /* or NULL */
    uint32_t fetch_bytes;
};

struct joint {
    struct joint_block blocks[BATCH_MAX_BLOCKS];
};

#endif
