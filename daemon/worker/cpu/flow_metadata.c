#include "worker/cpu/flow_metadata.h"

#include "flow/device/describe.h"
#include "flow/device/name_hash.h"
#include "flow/device/signature.h"

#define LOOK_AHEAD 8

void cpu_describe_flows(const struct load *load, const struct batch *batch, uint32_t block,
                        const struct gpucap_header *header, const uint64_t met[], uint16_t marks[],
                        uint8_t *results)
{
    struct flow_request flow_request = load->program->shape.flow_request;
    struct flow_places places = results_flows(&load->program->shape, batch);
    uint32_t first = batch->blocks[block].first_packet;
    struct flow_metadata *metadata = (struct flow_metadata *)(results + places.metadata) + first;
    struct signature *signatures = (struct signature *)(results + places.signatures) + first;
    uint32_t *flow_hashes = (uint32_t *)(results + places.flow_hashes) + first;
    uint32_t *name_hashes = (uint32_t *)(results + places.name_hashes) + first;
    const struct gpucap_info *infos = block_infos(header);
    for (uint32_t i = 0; i < header->packet_count; i++) {
        const uint8_t *packet = (const uint8_t *)header + infos[i].offset;
        struct gpucap_layers layers;
        if (i + LOOK_AHEAD < header->packet_count)
            __builtin_prefetch((const uint8_t *)header + infos[i + LOOK_AHEAD].offset);
        gpucap_parse(packet, infos[i].size, header->link_type, &layers);
        if (!layers.ip_count && (met[i] & flow_request.rules))
            marks[i] = undecoded_mark(&layers);
        struct gpucap_walk start = gpucap_walk_start(packet, infos[i].size, header->link_type);
        if (flow_request.wants & FLOW_REQUEST_SIGNATURES)
            signatures[i] = signature_of(start, &layers, flow_request);
        if (!(flow_request.wants & (FLOW_REQUEST_KEYS | FLOW_REQUEST_NAMES)))
            continue;
        struct flow_metadata unwanted;
        struct flow_metadata *made =
            flow_request.wants & FLOW_REQUEST_KEYS ? &metadata[i] : &unwanted;
        uint32_t flow_hash = flow_describe_packet(start, &layers, flow_request, made);
        for (unsigned n = 0; (flow_hash & FLOW_HASH_WATCHED) && n < load->list_count; n++)
            if (load_splits_strings(load, &load->lists[n]))
                made->flags |= flow_find_prefixes(load->lists[n].table.data, packet, &layers,
                                                  made->head, made->tail);
        if (flow_request.wants & FLOW_REQUEST_KEYS)
            flow_hashes[i] = flow_hash;
        if (flow_request.wants & FLOW_REQUEST_NAMES)
            name_hashes[i] =
                name_hash_of(packet, &layers, flow_hash, made->flags, flow_request.kinds);
    }
    if (flow_request.wants & FLOW_REQUEST_EXPRESSED)
        memcpy((uint64_t *)(results + places.expressed) + first, met,
               header->packet_count * sizeof *met);
}
