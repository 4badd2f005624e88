#include "worker/narrow.h"

#include <stdlib.h>

#include "block/layout.h"
#include "flow/device/name_hash.h"
#include "lists/search.h"

static struct {
    const struct results_shape *shape;
    enum narrow_scope scope;
    unsigned count;
    const struct loaded_list *items[MAX_LISTS];
    uint64_t rules;
    uint64_t kernel_bits;
    unsigned thread_count;
    struct searcher *searchers;
} lists;

int narrow_open(const struct load *load, enum narrow_scope scope, unsigned thread_count,
                struct error *error)
{
    lists.shape = &load->program->shape;
    lists.kernel_bits = program_kernel_bits(load->program);
    lists.scope = scope;
    lists.rules = lists.count = 0;
    lists.thread_count = thread_count;
    lists.searchers = allocate(thread_count * sizeof *lists.searchers);
    for (const struct loaded_list *list = load->lists; list < load->lists + load->list_count;
         list++) {
        const struct table *table = list->table.data;
        if (scope == NARROW_FALLBACKS && !table->regexes.fallbacks_at)
            continue;
        lists.items[lists.count++] = list;
        lists.rules |= list->rules;
        for (unsigned i = 0; i < thread_count; i++)
            if (searcher_prepare(&lists.searchers[i], table, error))
                return -1;
    }
    return 0;
}

void narrow_close(void)
{
    for (unsigned i = 0; i < lists.thread_count; i++)
        searcher_clear(&lists.searchers[i]);
    free(lists.searchers);
}

uint64_t narrow_rules(void)
{
    return lists.rules;
}

static bool holds(const struct narrow_block *block, uint32_t index, const struct loaded_list *list,
                  const uint8_t *packet, const struct gpucap_layers *layers)
{
    struct searcher *searcher = &lists.searchers[block->thread];
    if (!list_reads_payloads(list->kind))
        block->marks[index] = undecoded_mark(layers);
    if (list->kind != LIST_REGEXES)
        return search(searcher, list->kind, list->table.data, packet, layers);
    uint16_t *entry =
        (uint16_t *)(block->results + results_entries(lists.shape, block->batch, list->rules)) +
        block->batch->blocks[block->number].first_packet + index;
    *entry = (uint16_t)(lists.scope == NARROW_ALL
                            ? search(searcher, list->kind, list->table.data, packet, layers)
                            : search_fallbacks(searcher, list->table.data, packet, layers, *entry));
    return *entry;
}

uint64_t narrow(const struct narrow_block *block, uint32_t index, uint64_t rules)
{
    if (!(rules & lists.rules))
        return rules;
    const struct gpucap_header *header =
        (const struct gpucap_header *)(block->arena + block->batch->arena_offset +
                                       block->batch->blocks[block->number].offset);
    const struct gpucap_info *info = &block_infos(header)[index];
    const uint8_t *packet = (const uint8_t *)header + info->offset;
    struct gpucap_layers layers;
    gpucap_parse(packet, info->size, header->link_type, &layers);
    for (unsigned i = 0; i < lists.count; i++) {
        const struct loaded_list *list = lists.items[i];
        if (!(rules & list->rules) || holds(block, index, list, packet, &layers))
            continue;
        bool may_end =
            lists.kernel_bits && list->kind == LIST_DOMAINS && name_may_end_in(packet, &layers);
        rules &= ~list->rules | (may_end ? lists.kernel_bits : 0);
    }
    return rules;
}
