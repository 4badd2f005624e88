#include "worker/cuda/lists.h"

#include "block/layout.h"
#include "worker/cuda/device/shapes.h"
#include "worker/narrow.h"

enum {
    FIND_PAYLOADS = LIST_KINDS,
    UNPACK,
    DESCRIBE_FLOWS,
    FIND_PREFIXES,
    STEP_COUNT,
};

static struct {
    const struct load *load;
    cudaKernel_t steps[STEP_COUNT];
    void *tables[MAX_LISTS];
    uint64_t payload_rules;
} lists;

static int load_steps(const struct load *load, cudaLibrary_t *library, struct error *error)
{
    static const char *const finders[LIST_KINDS] = {
        [LIST_ADDRESSES] = "gpucap_find_addresses",
        [LIST_DOMAINS] = "gpucap_find_domains",
        [LIST_STRINGS] = "gpucap_find_strings",
        [LIST_REGEXES] = "gpucap_find_regexes",
    };
    const char *names[STEP_COUNT] = {0};
    for (unsigned i = 0; i < load->list_count; i++)
        names[load->lists[i].kind] = finders[load->lists[i].kind];
    if (names[LIST_STRINGS] || names[LIST_REGEXES])
        names[FIND_PAYLOADS] = "gpucap_find_payloads";
    if (names[LIST_REGEXES])
        names[UNPACK] = "gpucap_unpack";
    if (load->program->shape.flow_request.wants)
        names[DESCRIBE_FLOWS] = "gpucap_describe_flows";
    if (load->program->shape.flow_request.wants & FLOW_REQUEST_SPLIT_STRINGS)
        names[FIND_PREFIXES] = "gpucap_find_prefixes";
    return load_kernels(load->images[load->program->pass_count - 1], library, names, STEP_COUNT,
                        lists.steps, error);
}

int lists_load(const struct load *load, cudaLibrary_t *library, struct error *error)
{
    lists.load = load;
    lists.payload_rules = 0;
    if ((load->list_count || load->program->shape.flow_request.wants) &&
        load_steps(load, library, error))
        return -1;
    for (unsigned i = 0; i < load->list_count; i++) {
        const struct shared *table = &load->lists[i].table;
        TRY(cudaMalloc(&lists.tables[i], table->name.size_bytes));
        TRY(cudaMemcpy(lists.tables[i], table->data, table->name.size_bytes,
                       cudaMemcpyHostToDevice));
        if (list_reads_payloads(load->lists[i].kind))
            lists.payload_rules |= load->lists[i].rules;
    }
    /* A copy from pageable memory may return before it has arrived. */
    TRY(cudaDeviceSynchronize());
    return narrow_open(load, NARROW_FALLBACKS, STREAMS, error);
}

int lists_unload(struct error *error)
{
    narrow_close();
    for (unsigned i = 0; i < lists.load->list_count; i++)
        TRY(cudaFree(lists.tables[i]));
    return 0;
}

bool lists_read_only_headers(void)
{
    const struct load *load = lists.load;
    return !(load->program->shape.flow_request.wants & FLOW_REQUEST_DIGESTS) &&
           (!load->list_count || load->lists[load->list_count - 1].kind == LIST_ADDRESSES);
}

bool lists_need_confirming(void)
{
    return narrow_rules() != 0;
}

static int launch(struct slot *slot, const struct batch *batch, unsigned step, void *arguments[],
                  struct error *error)
{
    unsigned lanes = step < LIST_KINDS && list_reads_payloads(step) ? WARP : 1;
    TRY(cudaLaunchKernel(lists.steps[step],
                         (dim3){batch->block_count * BLOCK_PACKETS * lanes / LIST_THREADS, 1, 1},
                         (dim3){LIST_THREADS, 1, 1}, arguments, 0, slot->stream));
    return 0;
}

/* By DMA, since a thread's own writes of flow metadata would cross the link in small pieces. */
int lists_describe_flows(struct slot *slot, const struct batch *batch, void *pristine,
                         uint8_t *results, struct error *error)
{
    const struct results_shape *shape = &lists.load->program->shape;
    struct flow_places places = results_flows(shape, batch);
    void *signatures = (uint8_t *)slot->flows + (places.signatures - places.metadata);
    void *flow_hashes = (uint8_t *)slot->flows + (places.flow_hashes - places.metadata);
    void *name_hashes = (uint8_t *)slot->flows + (places.name_hashes - places.metadata);
    void *expressed = (uint8_t *)slot->flows + (places.expressed - places.metadata);
    if (!shape->flow_request.wants)
        return 0;
    if (launch(slot, batch, DESCRIBE_FLOWS,
               (void *[]){(void *)batch, &pristine, &slot->met, (void *)&shape->flow_request,
                          &slot->flows, &signatures, &flow_hashes, &name_hashes, &expressed},
               error))
        return -1;
    for (unsigned i = 0; i < lists.load->list_count; i++)
        if (load_splits_strings(lists.load, &lists.load->lists[i]) &&
            launch(slot, batch, FIND_PREFIXES,
                   (void *[]){(void *)batch, &pristine, &lists.tables[i], &slot->flows}, error))
            return -1;
    TRY(cudaMemcpyAsync(results + places.metadata, slot->flows, places.end - places.metadata,
                        cudaMemcpyDeviceToHost, slot->stream));
    return 0;
}

int lists_launch(struct slot *slot, const struct batch *batch, void *pristine,
                 uint8_t *device_results, struct error *error)
{
    void *table = NULL;
    void *entries = NULL;
    uint64_t rules;
    void *arguments[] = {(void *)batch, &pristine, &slot->met, &slot->payloads,
                         &table,        &rules,    &entries};
    bool has_payloads = false;
    for (unsigned i = 0; i < lists.load->list_count; i++) {
        const struct loaded_list *list = &lists.load->lists[i];
        if (list_reads_payloads(list->kind) && !has_payloads) {
            rules = lists.payload_rules;
            has_payloads = true;
            if (launch(slot, batch, FIND_PAYLOADS, arguments, error))
                return -1;
        }
        table = lists.tables[i];
        rules = list->rules;
        if (list->kind == LIST_REGEXES)
            entries = device_results + results_entries(&lists.load->program->shape, batch, rules);
        if (launch(slot, batch, list->kind, arguments, error))
            return -1;
    }
    return 0;
}

int lists_confirm(struct slot *slot, unsigned thread, const struct batch *batch,
                  const uint8_t *arena, uint8_t *results, struct error *error)
{
    TRY(cudaEventRecord(slot->reached, slot->stream));
    TRY(cudaEventSynchronize(slot->reached));
    for (uint32_t block = 0; block < batch->block_count; block++) {
        struct narrow_block narrowed = {thread, batch, block, arena, results, NULL};
        uint32_t *count = (uint32_t *)(results + RESULTS_COUNTS) + block;
        struct verdict *verdicts =
            (struct verdict *)(results + RESULTS_VERDICTS) + batch->blocks[block].first_packet;
        uint32_t kept = 0;
        for (uint32_t i = 0; i < *count; i++) {
            struct verdict verdict = verdicts[i];
            verdict.rules = narrow(&narrowed, verdict.index, verdict.rules);
            if (verdict.rules)
                verdicts[kept++] = verdict;
        }
        *count = kept;
    }
    return 0;
}

int lists_unpack(struct slot *slot, const struct batch *batch, void *counts, void *verdicts,
                 struct error *error)
{
    TRY(cudaMemsetAsync(slot->met, 0, (size_t)batch->block_count * BLOCK_PACKETS * sizeof(uint64_t),
                        slot->stream));
    return launch(slot, batch, UNPACK, (void *[]){(void *)batch, &slot->met, &counts, &verdicts},
                  error);
}
