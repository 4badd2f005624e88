#include "flow/datagram_table.h"

#include <netinet/in.h>

#include "flow/device/describe.h"
#include "flow/plan.h"
#include "flow/table.h"

const struct ip_fragment *fragment_layers(const struct block_view *view, uint32_t index,
                                          struct ip_fragment layers[GPUCAP_MAX_HEADERS],
                                          unsigned *first_count)
{
    *first_count =
        ip_fragments_read(view, index, view->shape->flow_request.wants, layers, GPUCAP_MAX_HEADERS);
    return *first_count && layers[*first_count - 1].offset ? &layers[--*first_count] : NULL;
}

bool fragment_may_hide_ports(const struct gpucap_layers *layers)
{
    return layers->protocol == IPPROTO_SCTP ||
           gpucap_kind_of_protocol(layers->protocol, layers->ip_version);
}

static uint32_t hash_of(const struct flow_key *name)
{
    return (flow_hash_of(name, flow_seed()) >> FLOW_HASH_FLAG_BITS) % DATAGRAMS;
}

static const struct datagram *numbered(const struct datagram_table *table, uint64_t number)
{
    return number && table->count - number < DATAGRAMS ? &table->datagrams[number % DATAGRAMS]
                                                       : NULL;
}

int datagram_find(const struct datagram_table *table, const struct flow_key *name, uint64_t now_ns)
{
    const struct datagram *datagram = numbered(table, table->newest[hash_of(name)]);
    while (datagram && !flow_key_equals(&datagram->name, name))
        datagram = numbered(table, datagram->earlier);
    if (!datagram)
        return -1;
    return now_ns <= datagram->time_ns + fragment_tally_patience(&datagram->tally)
               ? (int)(datagram - table->datagrams)
               : -1;
}

int datagram_add(struct datagram_table *table, const struct flow_key *name, uint64_t now_ns)
{
    uint64_t *newest = &table->newest[hash_of(name)];
    const struct datagram *previous = numbered(table, *newest);
    uint64_t earlier =
        previous && flow_key_equals(&previous->name, name) ? previous->earlier : *newest;
    *newest = ++table->count;
    table->datagrams[*newest % DATAGRAMS] = (struct datagram){*name, now_ns, .earlier = earlier};
    return (int)(*newest % DATAGRAMS);
}

void datagram_note(struct datagram_table *table, int slot, struct fragment_part part,
                   uint64_t now_ns)
{
    struct datagram *datagram = &table->datagrams[slot];
    datagram->time_ns = MAX(datagram->time_ns, now_ns);
    fragment_tally_add(&datagram->tally, part);
}
