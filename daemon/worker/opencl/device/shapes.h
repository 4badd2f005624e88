/* What the OpenCL back end and its steps agree on. Both include this. */
#ifndef GPUCAP_DEVICE_SHAPES_H
#define GPUCAP_DEVICE_SHAPES_H

#include "block/batch.h"
#include "block/flow_metadata.h"

/* `pristine` holds the struct batch, and from here on its blocks. */
#define PRISTINE_BLOCKS_AT 1024
/* The packets' marks follow their rules in `met`, laid out in the same way. */
#define MET_MARKS_AT (BATCH_MAX_PACKETS * sizeof(uint64_t))
/* Threads that share the copying of a packet. */
#define COPY_LANES 8
#define PAYLOAD_LANES 32

enum step_kind {
    STEP_MATCH,
    STEP_PREPARE,
    STEP_COLLECT,
};

/* For the steps around a user's kernel, which take one block each. `out` has the kernel's part of
 * the results as the worker ring does, after a word that counts its records. */
struct step_order {
    uint64_t rule_bit;
    uint32_t kind;
    uint32_t block;
    uint32_t kit_at; /* in `copy` */
    uint32_t reports_at;
    uint32_t answers_at;
    uint32_t records_at;
    uint32_t edited_at; /* 0 for a read-only kernel */
    uint32_t unused;
    struct record_shape records;
};

#endif
