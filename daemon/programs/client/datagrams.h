/* The fragmented datagrams that an extraction wants. Only a first fragment shows that, and others
 * may lie before it, so the first fragments are found in a pass of their own. */
#pragma once

#include "programs/client/fragment_stamp.h"

/* Two hosts soon use a name again, so it also knows the others that have those names. It starts as
 * zeros. */
struct datagrams {
    size_t count;
    struct known_datagram *known; /* by name, and then by time */
    size_t key_count;
    uint64_t *keys; /* an index's, for those that are wanted */
    size_t found_count;
    struct known_datagram *found; /* in this pass */
};

/* Take packets in time order. The first is for each first fragment, and says whether it is wanted.
 */
void datagrams_take_first(struct datagrams *datagrams, const struct ip_fragment *first,
                          uint64_t time_ns, bool is_wanted);
bool datagrams_want(struct datagrams *datagrams, const struct ip_fragment *later, uint64_t time_ns);

/* Begins another pass, which knows those that this one has found. Returns whether they are more. */
bool datagrams_end_pass(struct datagrams *datagrams);

void datagrams_clear(struct datagrams *datagrams);
