/* An rx ring is one receive queue's share of the arena: a ring of bytes, in which the queue's
 * thread (the producer) packs blocks end to end, and a ring of descriptors that tell the datapath
 * (the consumer) where they lie. Blocks are numbered from 0, and released in order. */
#pragma once

#include "base/counter.h"
#include "base/doorbell.h"
#include "block/pack.h"

struct block {
    uint64_t offset; /* in the arena */
    uint32_t size_bytes;
    uint32_t packet_count;
    uint32_t info_offset; /* the header's, which saves a cache miss */
    uint32_t link_type;   /* likewise */
    uint64_t first_ns;    /* the first packet's time, on the monotonic clock */
    uint64_t sealed_ns;   /* likewise, as of the latest tick */
    uint64_t wall_offset; /* take it from a packet's time to get the monotonic one */
    uint64_t end;         /* bytes of the ring used up to here, over all laps */
};

struct rx_ring_settings {
    uint8_t *arena;
    size_t offset;     /* of this rx ring's share; a multiple of BLOCK_ALIGNMENT */
    size_t size_bytes; /* likewise, and at least MIN_QUEUE_BUFFER_BYTES */
    uint32_t port;
    uint32_t link_type;
    uint64_t flush_ns;
    bool is_blocking; /* for room, where a live queue drops */
    const struct packer *packer;
    struct doorbell *consumer;
    unsigned queue; /* of the port */
};

struct rx_ring {
    struct rx_ring_settings settings;
    struct block *blocks;
    uint64_t block_mask;

    /* The producer's own. */
    struct block_builder builder; /* none is open while its base is NULL */
    uint64_t position;            /* where the builder starts, over all laps */
    uint64_t opened_ns;
    uint64_t now_ns;
    uint64_t wall_offset;
    uint32_t link_number;
    uint32_t link_type;

    /* The producer writes these. Apart, because they are read at very different rates. */
    counter accepted CACHE_ALIGNED;
    counter opened; /* blocks */
    counter no_block;
    counter too_long;
    counter watermark_ns CACHE_ALIGNED; /* no packet still to be sealed is older than this */
    counter sealed CACHE_ALIGNED;
    counter sealed_bytes; /* over all laps, as is released_bytes */
    atomic_bool ended;

    /* The consumer writes these. */
    counter released CACHE_ALIGNED;
    counter released_bytes;
    struct doorbell room;
};

struct rx_ring *rx_ring_new(const struct rx_ring_settings *settings);
void rx_ring_free(struct rx_ring *rx_ring);

/* Producer. The next packets are from this interface. A block has packets of one link number, which
 * at first is the port's. */
void rx_ring_switch(struct rx_ring *rx_ring, uint32_t interface, uint32_t link_number,
                    uint32_t link_type);

/* Producer. Whether the next packets were sent by this host. */
static inline void rx_ring_set_outgoing(struct rx_ring *rx_ring, bool is_outgoing)
{
    rx_ring->builder.origin =
        (rx_ring->builder.origin & ~ORIGIN_OUTGOING) | (is_outgoing ? ORIGIN_OUTGOING : 0);
}

/* Producer. Copies packets in; those that cannot be are counted by cause. */
void rx_ring_put(struct rx_ring *rx_ring, const struct packet *packets, size_t count);

/* Producer; call it regularly, traffic or not. It seals a block that has waited for the flush time,
 * and promises that no packet put from now on is older than `horizon_ns` on the monotonic clock. */
void rx_ring_tick(struct rx_ring *rx_ring, uint64_t now_ns, uint64_t horizon_ns);

/* Producer. How long until rx_ring_tick has a block to seal; UINT64_MAX if none is open. */
uint64_t rx_ring_time_to_flush(const struct rx_ring *rx_ring);

/* Producer. Seals the open block, if there is one. */
void rx_ring_seal(struct rx_ring *rx_ring);

/* Producer. Seals, and says that nothing more will come. */
void rx_ring_end(struct rx_ring *rx_ring);

/* Consumer. `number` is below `sealed`, whose release in rx_ring_seal publishes the block. */
static inline const struct block *rx_ring_block(const struct rx_ring *rx_ring, uint64_t number)
{
    return &rx_ring->blocks[number & rx_ring->block_mask];
}

static inline const struct gpucap_header *rx_ring_header(const struct rx_ring *rx_ring,
                                                         const struct block *block)
{
    return (const struct gpucap_header *)(rx_ring->settings.arena + block->offset);
}

/* Any thread. If descriptors are scarcer than bytes, this is their share of the size instead. It is
 * 0 only once every accepted packet has been released. */
uint64_t rx_ring_used_bytes(const struct rx_ring *rx_ring);

/* Consumer. Gives back every block below `number`, which is above 0. */
void rx_ring_release(struct rx_ring *rx_ring, uint64_t number);
