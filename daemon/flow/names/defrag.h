/* Joins the IP fragments of those datagrams that may have a part in a name. A tunnel often cuts
 * every full packet in two, so the others are only noted. One thread at a time.
 *
 * It joins a packet's outermost layer of fragments. */
#pragma once

#include <sys/queue.h>

#include "base/counter.h"
#include "flow/ip_fragment.h"
#include "flow/names/window.h"
#include "stats/counters.h"

#define DEFRAG_CHAINS 16384
#define DEFRAG_PASSED 65536

/* A first fragment, with all its datagram's payload. Its headers are as they came. */
struct joined_packet {
    uint32_t hash; /* its name hash */
    uint32_t size;
    uint32_t first_payload_size;
    bool ends_with_first; /* or else that fragment has been read by itself */
    struct gpucap_layers layers;
    uint8_t bytes[];
};

/* All that is needed of a fragment which is not joined. */
struct fragment_label {
    uint64_t datagram; /* a hash of its name, or 0 if the packet is no fragment after all */
    uint32_t hash;     /* of a first fragment: the name hash that the joined packet would have */
    bool is_first;
};

struct defrag {
    struct meter meter;
    counter counts[NAME_COUNT_KINDS];
    TAILQ_HEAD(, partial_datagram) by_age;
    LIST_HEAD(, partial_datagram) chains[DEFRAG_CHAINS];
    struct passed_datagram {
        uint64_t datagram;
        uint64_t time_ns;
    } passed[DEFRAG_PASSED]; /* whose later fragments are of no use; by hash */
};

/* It starts as zeros. */
void defrag_init(struct defrag *defrag);
void defrag_clear(struct defrag *defrag);

/* Any thread. For a packet whose name hash has NAME_HASH_FRAGMENT. */
struct fragment_label defrag_label(const struct block_view *view, uint32_t index, uint32_t hash);

/* Takes fragments in time order. A first one's datagram is joined only if the label has a hash.
 * Returns the packet that this fragment completes, which the caller frees; or NULL. */
struct joined_packet *defrag_take(struct defrag *defrag, const struct block_view *view,
                                  uint32_t index, struct fragment_label label);
