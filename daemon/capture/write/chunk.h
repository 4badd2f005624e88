/* Packets in a spool. Whichever thread has them encodes them there, as the capture's format stores
 * them, so that the writer's thread can pass most on a chunk at a time. */
#pragma once

#include "capture/write/format.h"
#include "capture/write/time_range.h"

/* A chunk is larger only if it has one packet. */
#define CHUNK_BYTES (64 * KIB)

/* In a spool, its records follow it. */
struct chunk {
    const uint8_t *records;
    uint32_t size_bytes;
    bool has_nanoseconds; /* these two tell of times that pcap may be unable to hold */
    bool is_past_2106;
    struct time_range packets;
    uint64_t lost_before; /* its first packet */
    uint64_t interfaces;  /* see interface_bit */
};

/* What it takes in a spool. */
static inline size_t chunk_span(const struct chunk *chunk)
{
    return align_up(sizeof *chunk + chunk->size_bytes, sizeof(uint64_t));
}

/* Any thread. A sink's `stage`. All the packets of a chunk get its end, so none is committed in
 * part. */
void chunks_measure(const struct record_layout *layout, struct sink_batch *batch);

/* Any thread. A sink's `fill`. Returns the size of the chunks. */
size_t chunks_fill(const struct record_layout *layout, struct sink_batch *batch, uint8_t *to);

/* Takes the first packet away, as a chunk of its own. */
struct chunk chunk_take_first(struct chunk *chunk, const struct record_layout *layout);
