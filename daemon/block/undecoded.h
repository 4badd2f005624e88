/* How a worker reports the frames in which a rule needed IP and found none. Device code includes
 * this too.
 *
 * Any step that parses a packet for such a rule gives it a mark, and all give the same. A block's
 * marks are then tallied. */
#ifndef GPUCAP_UNDECODED_H
#define GPUCAP_UNDECODED_H

#include <gpucap/atomic.h>
#include <gpucap/parse.h>

/* A mark is an EtherType, one of these, or 0 for a packet that has IP or needs none. */
#define UNDECODED_NO_TYPE 1u
#define UNDECODED_LLC 2u
#define UNDECODED_OTHER 3u /* there was no room to tell its type apart */
#define ETHER_TYPE_LEAST 0x600u

#define TALLY_SLOTS 32
#define TALLY_COUNT_BITS 16

/* Each slot has a mark above a count. They fill from the first, and the last is for the rest. */
struct tally {
    uint32_t slots[TALLY_SLOTS];
};

GPUCAP_INLINE uint16_t undecoded_mark(const struct gpucap_layers *layers)
{
    uint32_t type = layers->ether_type;
    return (uint16_t)(layers->ip_count           ? 0
                      : type >= ETHER_TYPE_LEAST ? type
                      : type                     ? UNDECODED_LLC
                                                 : UNDECODED_NO_TYPE);
}

#ifndef _OPEN_NET_OPEN_CL_
/* Any thread. The tally starts as zeros. */
GPUCAP_INLINE void tally_add(struct tally *tally, uint32_t mark)
{
    for (uint32_t slot = 0;; slot++) {
        uint32_t own = slot + 1 < TALLY_SLOTS ? mark : UNDECODED_OTHER;
        uint32_t was = GPUCAP_ATOMIC_SWAP_IF(&tally->slots[slot], 0u, own << TALLY_COUNT_BITS);
        if (!was || was >> TALLY_COUNT_BITS == own) {
            GPUCAP_ATOMIC_ADD(&tally->slots[slot], 1u);
            return;
        }
    }
}
#endif

#endif
