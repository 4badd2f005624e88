/* Device code: the CPU's entry point for the match pass. */
#include <rules/device/bpf.h>

__attribute__((visibility("default"))) void gpucap_entry(const uint8_t *base, uint64_t *met,
                                                         uint16_t *marks)
{
    const struct gpucap_header *header = (const struct gpucap_header *)base;
    const struct gpucap_info *infos = (const struct gpucap_info *)(base + header->info_offset);
    uint32_t count = header->packet_count;
    uint32_t link_number = header->link_number;
    uint32_t link_type = header->link_type;
    for (uint32_t i = 0; i < count; i++) {
        if (i + 8 < count)
            __builtin_prefetch(base + infos[i + 8].offset);
        met[i] = gpucap_match(base + infos[i].offset, infos[i].size, infos[i].wire_length,
                              infos[i].send_to, link_number, link_type, &marks[i]);
    }
}
