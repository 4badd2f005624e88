/* Copying packets into a block. This copy is the first limit on speed, so live queues make it with
 * streaming stores: the core never reads the arena's old contents, and its cache keeps the mbufs.
 */
#pragma once

#include "block/layout.h"
#include "block/packet.h"

/* A block being filled. Its tables stay in cache until it is finished. */
struct block_builder {
    uint8_t *base;
    uint32_t cursor; /* where the next packet goes */
    uint32_t limit;  /* the finished block must fit in this */
    uint32_t count;
    uint32_t origin; /* of the next packets; see layout.h */
    struct gpucap_info infos[BLOCK_PACKETS] CACHE_ALIGNED;
    uint64_t times[BLOCK_PACKETS];
};

struct packer {
    const char *name;
    bool (*usable)(void);
    /* Adds packets until the builder is full, and returns how many it took. */
    size_t (*add)(struct block_builder *builder, const struct packet *packets, size_t count);
    /* Writes the tables and `header`, and orders all the block's stores before later ones. */
    void (*finish)(const struct block_builder *builder, const struct gpucap_header *header);
};

/* Every packer in this build, best first, ending with the plain one and then NULL. */
extern const struct packer *const packers[];

/* Ordinary stores, for blocks that are read again while still in cache. */
extern const struct packer packer_plain;

/* The widest streaming packer that this CPU runs. */
const struct packer *packer_streaming(void);
