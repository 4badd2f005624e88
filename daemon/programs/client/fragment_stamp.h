/* A fragment's datagram and its time. Two hosts soon use a datagram's name again, so it takes both
 * to tell whose a fragment is. */
#pragma once

#include "parse/ip_fragment.h"

/* How long before its first another fragment may come, as in the daemon. */
#define DATAGRAM_BEFORE_NS (5 * SECOND)

struct fragment_stamp {
    struct flow_key name;
    uint64_t time_ns;
};

bool stamp_has_name(const struct fragment_stamp *stamp, const struct flow_key *name);

/* These are for items that start with a stamp. The order is by name, and then by time. */
int stamps_compare(const void *first, const void *second);
void stamps_sort(void *items, size_t count, size_t item_bytes);

/* How many of the sorted items lie before the key. */
size_t stamps_count_before(const void *items, size_t count, size_t item_bytes,
                           struct fragment_stamp key);

/* For a fragment between two datagrams of its name. The earlier one has been whole for `pause_ns`,
 * and the later one's first fragment is `wait_ns` away. */
static inline bool later_datagram_owns(uint64_t pause_ns, uint64_t wait_ns)
{
    return pause_ns > MIN(WHOLE_DATAGRAM_NS, wait_ns);
}
