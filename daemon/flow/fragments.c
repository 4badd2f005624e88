#include "flow/fragments.h"

#include "flow/device/describe.h"
#include "flow/except.h"

bool fragments_take(struct fragments *fragments, const struct block_view *view,
                    const struct item *item, const struct history_ring *history,
                    struct history_link links[], struct fragment *fragment)
{
    struct datagram_table *table = &fragments->table;
    struct ip_fragment firsts[GPUCAP_MAX_HEADERS];
    unsigned first_count;
    const struct ip_fragment *later = fragment_layers(view, item->index, firsts, &first_count);
    int known = later ? datagram_find(table, &later->name, item->clock_ns) : -1;
    struct datagram_flow flow = {.key = view->metadata[item->index].key};
    *fragment = (struct fragment){0};
    if (known >= 0) {
        flow = fragments->flows[known];
        fragment->borrowed.key = flow.key;
        fragment->plain_key = flow.plain_key;
        fragment->barred = flow.epoch == view->plan->epoch ? flow.barred : 0;
        datagram_note(table, known, fragment_part_of(later), item->clock_ns);
    } else {
        struct packet packet = view_packet(view, item->index);
        struct gpucap_layers layers;
        gpucap_parse(packet.data, packet.size, view->link_type, &layers);
        if (layers.ip_count)
            flow_key_of(packet.data, &layers, &flow.plain_key);
        if (later && view->plan->stateful && fragment_may_hide_ports(&layers))
            fragment->orphan =
                orphans_add(&fragments->orphans, &later->name, view, item, history, links);
        if (later && fragment->orphan)
            fragment->orphan->part = fragment_part_of(later);
    }
    for (unsigned i = 0; i < first_count; i++) {
        const struct orphan *others = fragment->adopted;
        int own = datagram_add(table, &firsts[i].name, item->clock_ns);
        flow.epoch = view->plan->epoch;
        flow.barred = fragment->barred | except_barred(view, item->index, item->rules,
                                                       item->rules & ~view->plan->cutting);
        fragments->flows[own] = flow;
        datagram_note(table, own, fragment_part_of(&firsts[i]), item->clock_ns);
        if (!fragment->orphan)
            orphans_adopt(&fragments->orphans, &firsts[i].name, item->clock_ns, &fragment->adopted);
        for (const struct orphan *each = fragment->adopted; each != others; each = each->next)
            datagram_note(table, own, each->part, item->clock_ns);
    }
    return known >= 0;
}

bool fragments_peek(const struct fragments *fragments, const struct block_view *view,
                    uint32_t index, struct flow_key *key)
{
    struct ip_fragment firsts[GPUCAP_MAX_HEADERS];
    const struct ip_fragment *later = fragment_layers(view, index, firsts, &(unsigned){0});
    int known = later ? datagram_find(&fragments->table, &later->name, 0) : -1;
    if (known >= 0)
        *key = fragments->flows[known].key;
    return known >= 0;
}
