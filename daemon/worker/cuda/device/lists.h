/* Device code: CUDA's steps for flows and lists. A list's takes `rules`, those that name its list,
 * from the packets that the list does not hold. Only those that are needed are compiled, since each
 * takes a while. */
#include "flow/device/describe.h"
#include "flow/device/name_hash.h"
#include "flow/device/signature.h"
#include "lists/device/addresses.h"
#include "lists/device/domains.h"
#include "lists/device/regexes.h"
#include "lists/device/trie.h"
#include "worker/cuda/device/steps.h"

#define LIST_STEP(name)                                                                            \
    extern "C" __global__ void name(BATCH, const uint8_t *__restrict__ pristine, uint64_t *met,    \
                                    uint2 *payloads, const struct table *__restrict__ table,       \
                                    uint64_t rules)

/* The first three have a thread for each packet. This returns NULL if the rules pass it by. */
GPUCAP_INLINE const uint8_t *parse_mine(const struct batch *batch, const uint8_t *pristine,
                                        const uint64_t *met, uint64_t rules,
                                        struct gpucap_layers *layers)
{
    if (!(met[thread_number()] & rules))
        return NULL;
    struct mine mine = find_mine(batch, pristine, thread_number());
    gpucap_parse(packet_of(mine, pristine), mine.info.size, mine.link_type, layers);
    return packet_of(mine, pristine);
}

#ifdef FLOW_REQUEST_WANTS
/* Where a thread's packet has its items in the results for flows, or -1 if it has no packet. */
GPUCAP_INLINE int parse_for_flow(const struct batch *batch, const uint8_t *pristine,
                                 struct gpucap_walk *start, struct gpucap_layers *layers)
{
    struct mine mine = find_mine(batch, pristine, thread_number());
    if (!mine.present)
        return -1;
    *start = gpucap_walk_start(packet_of(mine, pristine), mine.info.size, mine.link_type);
    gpucap_parse(start->packet, mine.info.size, mine.link_type, layers);
    return mine.block.first_packet + thread_number() % GPUCAP_BLOCK_PACKETS;
}

extern "C" __global__ void gpucap_describe_flows(BATCH, const uint8_t *__restrict__ pristine,
                                                 uint64_t *met, struct flow_request flow_request,
                                                 struct flow_metadata *metadata,
                                                 struct signature *signatures,
                                                 uint32_t *flow_hashes, uint32_t *name_hashes,
                                                 uint64_t *expressed)
{
    struct gpucap_walk start;
    struct gpucap_layers layers;
    struct flow_metadata made = {};
    int place = parse_for_flow(&batch, pristine, &start, &layers);
    if (place < 0)
        return;
    if (!layers.ip_count && (met[thread_number()] & flow_request.rules))
        *own_mark(met) = undecoded_mark(&layers);
    flow_request.wants = FLOW_REQUEST_WANTS;
    uint32_t flow_hash = flow_describe_packet(start, &layers, flow_request, &made);
    if (FLOW_REQUEST_WANTS & FLOW_REQUEST_KEYS) {
        flow_hashes[place] = flow_hash;
        metadata[place] = made;
    }
    if (FLOW_REQUEST_WANTS & FLOW_REQUEST_SIGNATURES)
        signatures[place] = signature_of(start, &layers, flow_request);
    if (FLOW_REQUEST_WANTS & FLOW_REQUEST_NAMES)
        name_hashes[place] =
            name_hash_of(start.packet, &layers, flow_hash, made.flags, flow_request.kinds);
    if (FLOW_REQUEST_WANTS & FLOW_REQUEST_EXPRESSED)
        expressed[place] = met[thread_number()];
}

#if FLOW_REQUEST_WANTS & FLOW_REQUEST_SPLIT_STRINGS
extern "C" __global__ void gpucap_find_prefixes(BATCH, const uint8_t *__restrict__ pristine,
                                                const struct table *__restrict__ table,
                                                struct flow_metadata *metadata)
{
    struct gpucap_walk start;
    struct gpucap_layers layers;
    int place = parse_for_flow(&batch, pristine, &start, &layers);
    if (place >= 0)
        metadata[place].flags |= flow_find_prefixes(table, start.packet, &layers,
                                                    metadata[place].head, metadata[place].tail);
}
#endif
#endif

#ifdef HAS_addresses
LIST_STEP(gpucap_find_addresses)
{
    struct gpucap_layers layers;
    const uint8_t *packet = parse_mine(&batch, pristine, met, rules, &layers);
    if (packet && !layers.ip_count)
        *own_mark(met) = undecoded_mark(&layers);
    if (packet && !addresses_find(table, packet, &layers))
        met[thread_number()] &= ~rules;
}
#endif

#ifdef HAS_domains
LIST_STEP(gpucap_find_domains)
{
    struct gpucap_layers layers;
    const uint8_t *packet = parse_mine(&batch, pristine, met, rules, &layers);
    if (packet && !layers.ip_count)
        *own_mark(met) = undecoded_mark(&layers);
    if (packet && !domains_find(table, packet, &layers))
        met[thread_number()] &= ~rules | (name_may_end_in(packet, &layers) ? KERNEL_BITS : 0);
}
#endif

#if defined(HAS_strings) || defined(HAS_regexes)
/* Once, for all the lists that search payloads. */
LIST_STEP(gpucap_find_payloads)
{
    struct gpucap_layers layers;
    const uint8_t *packet = parse_mine(&batch, pristine, met, rules, &layers);
    if (!packet)
        return;
    uint32_t start = (uint32_t)(packet - pristine) + layers.payload;
    payloads[thread_number()] = make_uint2(start, start + layers.payload_size);
    if (!layers.payload_size)
        met[thread_number()] &= ~rules;
}
#endif

/* The next two have a warp for each packet. */
#ifdef HAS_strings
LIST_STEP(gpucap_find_strings)
{
    uint32_t place = thread_number() / WARP;
    uint32_t lane = threadIdx.x % WARP;
    if (!(met[place] & rules))
        return;
    struct payload payload = {pristine, payloads[place].x, payloads[place].y, 0};
    struct hit hit = anchors_find(table, payload, lane, WARP);
    bool holds = __any_sync(ALL_LANES, hit.entry != 0) ||
                 (__any_sync(ALL_LANES, hit.has_excerpt) &&
                  __any_sync(ALL_LANES, trie_finds(table, payload, lane, WARP) != 0));
    if (!holds && lane == 0)
        met[place] &= ~rules;
}
#endif

#ifdef HAS_regexes
extern "C" __global__ void __launch_bounds__(LIST_THREADS, 8)
    gpucap_find_regexes(BATCH, const uint8_t *__restrict__ pristine, uint64_t *met,
                        const uint2 *payloads, const struct table *__restrict__ table,
                        uint64_t rules, uint16_t *entries)
{
    __shared__ struct candidates of_warps[LIST_THREADS / WARP];
    struct candidates *found = &of_warps[threadIdx.x / WARP];
    uint32_t place = thread_number() / WARP;
    uint32_t lane = threadIdx.x % WARP;
    if (!(met[place] & rules))
        return;
    struct payload payload = {pristine, payloads[place].x, payloads[place].y, 0};
    candidates_begin(table, payload, found, lane, WARP);
    __syncwarp();
    candidates_find_factors(table, payload, found, lane, WARP);
    __syncwarp();
    candidates_run(table, payload, found, lane, WARP);
    __syncwarp();
    uint32_t result = candidates_result(found);
    if (lane == 0 && result)
        entries[batch.blocks[place / GPUCAP_BLOCK_PACKETS].first_packet +
                place % GPUCAP_BLOCK_PACKETS] = (uint16_t)result;
    else if (lane == 0)
        met[place] &= ~rules;
}

/* With a thread for each packet: takes up the rules as the host has narrowed them in the verdicts.
 */
extern "C" __global__ void gpucap_unpack(BATCH, uint64_t *met, const uint32_t *counts,
                                         const struct verdict *verdicts)
{
    uint32_t block = thread_number() / GPUCAP_BLOCK_PACKETS;
    uint32_t number = thread_number() % GPUCAP_BLOCK_PACKETS;
    if (number >= counts[block])
        return;
    struct verdict verdict = verdicts[batch.blocks[block].first_packet + number];
    met[block * GPUCAP_BLOCK_PACKETS + verdict.index] = verdict.rules;
}
#endif
