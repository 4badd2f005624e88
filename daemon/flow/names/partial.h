/* The bytes of a datagram whose IP fragments are being joined. Where two copies of a byte differ,
 * the first stands. */
#pragma once

#include <gpucap/parse.h>

#include "block/burst.h"
#include "flow/names/window.h"

/* A first fragment, with all its datagram's payload. Its headers are as they came. */
struct joined_packet {
    struct packet packet;
    struct gpucap_layers layers;
    uint32_t hash; /* its name hash; until it is joined, the caller gives it the first fragment's */
    uint32_t first_payload_size; /* which the worker has seen */
    bool is_first_read;          /* by the name finder too */
    uint64_t expressed;          /* for the first fragment, as in a view of a plan of that epoch */
    uint32_t epoch;
    uint8_t bytes[];
};

/* It starts as zeros. */
struct partial {
    struct byte_window window;
    struct joined_packet *first; /* or NULL. It ends where the datagram's data starts. */
    uint32_t payload_end_most;
};

/* Takes a packet's outermost fragment. Returns false if it lies past the window. */
bool partial_add(struct partial *partial, struct meter *meter, const struct block_view *view,
                 uint32_t index);

/* For a datagram of that size, and the view of its latest fragment. NULL while a part is missing.
 * The caller frees it. */
struct joined_packet *partial_join(const struct partial *partial, uint32_t size,
                                   const struct block_view *view);

void partial_clear(struct partial *partial, struct meter *meter);

enum checksum {
    CHECKSUM_ABSENT,
    CHECKSUM_RIGHT,
    CHECKSUM_WRONG
};

/* Checks its TCP or UDP header's. */
enum checksum joined_packet_check(const struct joined_packet *joined);
