/* Device code: CUDA's steps for flows and lists. A list's takes `rules`, those that name its list,
 * from the packets that the list does not hold. Their thread blocks are small, so that a batch of a
 * few blocks still fills the GPU. Only those that are needed are compiled, since each takes a
 * while. */
#include "flow/device/describe.h"
#include "lists/device/addresses.h"
#include "lists/device/domains.h"
#include "lists/device/prefilter.h"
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
                                 const uint8_t **packet, struct gpucap_layers *layers)
{
    struct mine mine = find_mine(batch, pristine, thread_number());
    if (!mine.present)
        return -1;
    *packet = packet_of(mine, pristine);
    gpucap_parse(*packet, mine.info.size, mine.link_type, layers);
    return mine.block.first_packet + thread_number() % GPUCAP_BLOCK_PACKETS;
}

extern "C" __global__ void gpucap_describe_flows(BATCH, const uint8_t *__restrict__ pristine,
                                                 const uint64_t *met,
                                                 struct flow_request flow_request,
                                                 struct flow_metadata *metadata,
                                                 uint32_t *flow_hashes, uint64_t *expressed)
{
    const uint8_t *packet;
    struct gpucap_layers layers;
    struct flow_metadata made = {};
    int place = parse_for_flow(&batch, pristine, &packet, &layers);
    if (place < 0)
        return;
    flow_request.wants = FLOW_REQUEST_WANTS;
    flow_hashes[place] = flow_describe_packet(packet, &layers, flow_request, &made);
    metadata[place] = made;
    if (flow_request.split_rules)
        expressed[place] = met[thread_number()];
}

#if FLOW_REQUEST_WANTS & FLOW_REQUEST_SPLIT_STRINGS
extern "C" __global__ void gpucap_find_prefixes(BATCH, const uint8_t *__restrict__ pristine,
                                                const struct table *__restrict__ table,
                                                struct flow_metadata *metadata)
{
    const uint8_t *packet;
    struct gpucap_layers layers;
    int place = parse_for_flow(&batch, pristine, &packet, &layers);
    if (place >= 0)
        metadata[place].flags |=
            flow_find_prefixes(table, packet, &layers, metadata[place].head, metadata[place].tail);
}
#endif
#endif

#ifdef HAS_addresses
LIST_STEP(gpucap_find_addresses)
{
    struct gpucap_layers layers;
    const uint8_t *packet = parse_mine(&batch, pristine, met, rules, &layers);
    if (packet && !addresses_find(table, packet, &layers))
        met[thread_number()] &= ~rules;
}
#endif

#ifdef HAS_domains
LIST_STEP(gpucap_find_domains)
{
    struct gpucap_layers layers;
    const uint8_t *packet = parse_mine(&batch, pristine, met, rules, &layers);
    if (packet && !domains_find(table, packet, &layers))
        met[thread_number()] &= ~rules;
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

/* These have a warp for each packet. */
#define PAYLOAD_STEP(name, search)                                                                 \
    LIST_STEP(name)                                                                                \
    {                                                                                              \
        uint32_t place = thread_number() / WARP;                                                   \
        uint32_t lane = threadIdx.x % WARP;                                                        \
        if (!(met[place] & rules))                                                                 \
            return;                                                                                \
        struct payload payload = {pristine, payloads[place].x, payloads[place].y, 0};              \
        if (!__any_sync(ALL_LANES, search(table, payload, lane, WARP) != 0) && lane == 0)          \
            met[place] &= ~rules;                                                                  \
    }

#ifdef HAS_strings
GPUCAP_INLINE int lane_finds_string(const struct table *table, struct payload payload,
                                    uint32_t lane, uint32_t lanes)
{
    struct hit hit = anchors_find(table, payload, lane, lanes);
    if (__any_sync(ALL_LANES, hit.entry != 0))
        return 1;
    return __any_sync(ALL_LANES, hit.has_excerpt) && trie_finds(table, payload, lane, lanes);
}

PAYLOAD_STEP(gpucap_find_strings, lane_finds_string)
#endif

#ifdef HAS_regexes
PAYLOAD_STEP(gpucap_find_candidates, prefilter_passes)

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
