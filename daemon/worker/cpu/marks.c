#include "worker/cpu/marks.h"

#include "flow/device/marker.h"

#define LOOK_AHEAD 8

void cpu_mark_flows(const struct load *load, const struct batch *batch, uint32_t block,
                    const struct gpucap_header *header, const uint64_t met[], uint8_t *results)
{
    struct marking marking = load->program->shape.marking;
    struct flow_places places = results_flows(&load->program->shape, batch);
    uint32_t first = batch->blocks[block].first_packet;
    struct flow_mark *marks = (struct flow_mark *)(results + places.marks) + first;
    uint32_t *tags = (uint32_t *)(results + places.tags) + first;
    const struct gpucap_info *infos = block_infos(header);
    for (uint32_t i = 0; i < header->packet_count; i++) {
        const uint8_t *packet = (const uint8_t *)header + infos[i].offset;
        struct gpucap_layers layers;
        if (i + LOOK_AHEAD < header->packet_count)
            __builtin_prefetch((const uint8_t *)header + infos[i + LOOK_AHEAD].offset);
        gpucap_parse(packet, infos[i].size, header->link_type, &layers);
        tags[i] = flow_mark_packet(packet, &layers, marking, &marks[i]);
        for (unsigned n = 0; (tags[i] & TAG_WATCHED) && n < load->list_count; n++)
            if (load_splits_strings(load, &load->lists[n]))
                marks[i].flags |= flow_mark_opening(load->lists[n].table.data, packet, &layers);
    }
    if (marking.split_rules)
        memcpy((uint64_t *)(results + places.expressed) + first, met,
               header->packet_count * sizeof *met);
}
