#include "programs/client/datagrams.h"

#include <stdlib.h>

#include "capture/index/digest.h"

struct known_datagram {
    struct fragment_stamp first;
    uint64_t latest_ns;
    struct fragment_tally tally;
    bool is_wanted;
};

/* Those of that name that lie on either side of a time; each may be NULL. */
struct neighbours {
    struct known_datagram *before;
    struct known_datagram *after;
};

static struct neighbours find(const struct datagrams *datagrams, const struct flow_key *name,
                              uint64_t time_ns)
{
    struct known_datagram *known = datagrams->known;
    size_t low = stamps_count_before(known, datagrams->count, sizeof *known,
                                     (struct fragment_stamp){*name, MAX(time_ns + 1, time_ns)});
    return (struct neighbours){
        low && stamp_has_name(&known[low - 1].first, name) ? &known[low - 1] : NULL,
        low < datagrams->count && stamp_has_name(&known[low].first, name) ? &known[low] : NULL};
}

void datagrams_take_first(struct datagrams *datagrams, const struct ip_fragment *first,
                          uint64_t time_ns, bool is_wanted)
{
    struct neighbours near = find(datagrams, &first->name, time_ns);
    if (!is_wanted && !near.before && !near.after)
        return;
    if (datagrams->found_count % 1024 == 0)
        datagrams->found = must(reallocarray(datagrams->found, datagrams->found_count + 1024,
                                             sizeof *datagrams->found));
    struct known_datagram *found = &datagrams->found[datagrams->found_count++];
    *found = (struct known_datagram){{first->name, time_ns}, time_ns, .is_wanted = is_wanted};
    fragment_tally_add(&found->tally, fragment_part_of(first));
}

bool datagrams_want(struct datagrams *datagrams, const struct ip_fragment *later, uint64_t time_ns)
{
    struct neighbours near = find(datagrams, &later->name, time_ns);
    struct known_datagram *owner = near.before;
    uint64_t pause_ns = owner ? time_ns - MIN(time_ns, owner->latest_ns) : UINT64_MAX;
    /* Even a whole one keeps what no other can claim: another sensor's copy may come late. */
    if (pause_ns > DATAGRAM_NS)
        owner = NULL;
    uint64_t wait_ns = near.after ? near.after->first.time_ns - time_ns : UINT64_MAX;
    if (wait_ns <= DATAGRAM_BEFORE_NS && (!owner || (fragment_tally_is_whole(&owner->tally) &&
                                                     later_datagram_owns(pause_ns, wait_ns))))
        owner = near.after;
    if (!owner)
        return false;
    owner->latest_ns = MAX(owner->latest_ns, time_ns);
    fragment_tally_add(&owner->tally, fragment_part_of(later));
    return owner->is_wanted;
}

bool datagrams_end_pass(struct datagrams *datagrams)
{
    struct datagrams next = {datagrams->found_count, .known = datagrams->found};
    stamps_sort(next.known, next.count, sizeof *next.known);
    next.keys = must(calloc(next.count + 1, sizeof *next.keys));
    for (size_t i = 0; i < next.count; i++)
        if (next.known[i].is_wanted)
            next.keys[next.key_count++] = flow_key_of_datagram(&next.known[i].first.name);
    bool are_more = next.key_count > datagrams->key_count;
    datagrams->found = NULL;
    datagrams_clear(datagrams);
    *datagrams = next;
    return are_more;
}

void datagrams_clear(struct datagrams *datagrams)
{
    free(datagrams->known);
    free(datagrams->keys);
    free(datagrams->found);
}
