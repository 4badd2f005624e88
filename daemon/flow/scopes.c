#include "flow/scopes.h"

#include "flow/device/scope.h"

#define PROBES 16

void scopes_note(struct scopes *scopes, const struct block_view *view, uint32_t index)
{
    struct flow_request request = view->shape->flow_request;
    struct packet packet = view_packet(view, index);
    struct gpucap_layers layers;
    gpucap_parse(packet.data, packet.size, view->link_type, &layers);
    if (!layers.ip_count)
        return;
    uint64_t scope = scope_of(gpucap_walk_start(packet.data, packet.size, view->link_type),
                              layers.ip[layers.ip_count - 1], request.wants, request.seed);
    for (uint64_t probe = 0; scope && probe < PROBES; probe++) {
        _Atomic uint64_t *slot = &scopes->known[((scope >> 32) + probe) % SCOPES_MOST];
        uint64_t there = atomic_load_explicit(slot, memory_order_relaxed);
        bool may_take = !there || probe == PROBES - 1;
        if ((may_take && atomic_compare_exchange_strong(slot, &there, scope)) || there == scope)
            return;
    }
}
