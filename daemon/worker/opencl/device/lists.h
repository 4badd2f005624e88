/* Device code: OpenCL's steps for lists and flows. The first takes `rules`, those that name the
 * list, from the packets that it does not hold. On a GPU, `lanes` threads share a payload. */
#include "flow/device/describe.h"
#include "flow/device/name_hash.h"
#include "flow/device/signature.h"
#include "lists/device/addresses.h"
#include "lists/device/domains.h"
#include "lists/device/regexes.h"
#include "lists/device/trie.h"
#include "worker/opencl/device/steps.h"

#define FOUND_ENTRY 1u
#define FOUND_EXCERPT 2u
#define FOUND_CHANCE 4u /* that the daemon completes a name */

GPUCAP_INLINE struct payload parse(struct mine mine, struct gpucap_layers *layers)
{
    gpucap_parse(mine.packet, mine.info.size, mine.header->link_type, layers);
    struct payload payload = {mine.packet, layers->payload, layers->payload + layers->payload_size,
                              0};
    return payload;
}

/* Returns a FOUND_ bit or 0. `kind` is an enum list_kind. Only those that are needed are compiled.
 */
GPUCAP_INLINE uint32_t find(__global const struct table *table, uint32_t kind, struct mine mine,
                            uint32_t lane, uint32_t lanes, __global uint16_t *mark)
{
    struct gpucap_layers layers;
    struct payload payload = parse(mine, &layers);
    if (kind <= 1)
        *mark = undecoded_mark(&layers);
#ifdef HAS_addresses
    if (kind == 0)
        return addresses_find(table, mine.packet, &layers) ? FOUND_ENTRY : 0;
#endif
#ifdef HAS_domains
    if (kind == 1)
        return domains_find(table, mine.packet, &layers)              ? FOUND_ENTRY
               : KERNEL_BITS && name_may_end_in(mine.packet, &layers) ? FOUND_CHANCE
                                                                      : 0;
#endif
#ifdef HAS_strings
    if (kind == 2 && layers.payload_size) {
        struct hit hit = anchors_find(table, payload, lane, lanes);
        return hit.entry ? FOUND_ENTRY : hit.has_excerpt ? FOUND_EXCERPT : 0;
    }
#endif
    return 0;
}

/* With `lanes` of 0, it applies what the launch before it has found. Lanes cannot vote in OpenCL
 * 1.2, so that is also when the trie is run, once for a payload. */
__kernel void gpucap_narrow(__global const uint8_t *pristine, __global uint64_t *met,
                            __global uint32_t *found, __global const struct table *table,
                            uint64_t rules, uint32_t kind, uint32_t lanes)
{
    uint32_t thread = get_global_id(0);
    uint32_t place = lanes ? thread / lanes : thread;
    if (!lanes) {
        bool holds = found[place] & FOUND_ENTRY;
#ifdef HAS_strings
        struct gpucap_layers layers;
        if (found[place] == FOUND_EXCERPT)
            holds = trie_finds(table, parse(find_mine(pristine, place), &layers), 0, 1);
#endif
        met[place] &= holds ? ~0ul : ~rules | (found[place] == FOUND_CHANCE ? KERNEL_BITS : 0);
        found[place] = 0;
    } else if (met[place] & rules) {
        uint32_t bits = find(table, kind, find_mine(pristine, place), thread % lanes, lanes,
                             marks_of(met) + place);
        if (bits)
            atomic_or(found + place, bits);
    }
}

#ifdef HAS_regexes
/* With a work group for each packet. One that the rules pass by meets the barriers too, since some
 * drivers mishandle a return before one. */
__kernel void gpucap_find_regexes(__global const uint8_t *pristine, __global uint64_t *met,
                                  __global uint16_t *entries, __global const struct table *table,
                                  uint64_t rules)
{
    __local struct candidates found;
    uint32_t place = get_group_id(0);
    uint32_t lane = get_local_id(0);
    uint32_t lanes = get_local_size(0);
    bool is_wanted = (met[place] & rules) != 0;
    struct mine mine = find_mine(pristine, place);
    struct gpucap_layers layers;
    struct payload payload = {mine.packet, 0, 0, 0};
    if (is_wanted)
        payload = parse(mine, &layers);
    bool is_searched = payload.start < payload.end;
    if (is_searched)
        candidates_begin(table, payload, &found, lane, lanes);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (is_searched)
        candidates_find_factors(table, payload, &found, lane, lanes);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (is_searched)
        candidates_run(table, payload, &found, lane, lanes);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (is_wanted && lane == 0) {
        uint32_t result = is_searched ? candidates_result(&found) : 0;
        entries[mine.block.first_packet + place % GPUCAP_BLOCK_PACKETS] = (uint16_t)result;
        met[place] &= result ? ~0ul : ~rules;
    }
}
#endif

#ifdef FLOW_REQUEST_WANTS
/* `flows` is laid out as the results are, from the flow metadata on. With a table, it only adds
 * what that list has to say. */
__kernel void gpucap_describe_flows(__global const uint8_t *pristine, __global uint64_t *met,
                                    __global uint8_t *flows, struct flow_request flow_request,
                                    uint32_t flow_hashes_at, uint32_t name_hashes_at,
                                    uint32_t expressed_at, __global const struct table *table,
                                    uint32_t signatures_at)
{
    uint32_t thread = get_global_id(0);
    struct mine mine = find_mine(pristine, thread);
    if (!mine.present)
        return;
    uint32_t place = mine.block.first_packet + thread % GPUCAP_BLOCK_PACKETS;
    __global struct flow_metadata *metadata = (__global struct flow_metadata *)flows + place;
    struct flow_metadata made = {0};
    struct gpucap_layers layers;
    gpucap_parse(mine.packet, mine.info.size, mine.header->link_type, &layers);
    flow_request.wants = FLOW_REQUEST_WANTS;
    if (table) {
        metadata->flags |=
            flow_find_prefixes(table, mine.packet, &layers, metadata->head, metadata->tail);
        return;
    }
    if (met[thread] & flow_request.rules)
        marks_of(met)[thread] = undecoded_mark(&layers);
    struct gpucap_walk start =
        gpucap_walk_start(mine.packet, mine.info.size, mine.header->link_type);
    uint32_t flow_hash = flow_describe_packet(start, &layers, flow_request, &made);
#if FLOW_REQUEST_WANTS & FLOW_REQUEST_SIGNATURES
    ((__global struct signature *)(flows + signatures_at))[place] =
        signature_of(start, &layers, flow_request);
#endif
    if (flow_request.wants & FLOW_REQUEST_KEYS) {
        ((__global uint32_t *)(flows + flow_hashes_at))[place] = flow_hash;
        *metadata = made;
    }
    if (flow_request.wants & FLOW_REQUEST_NAMES)
        ((__global uint32_t *)(flows + name_hashes_at))[place] =
            name_hash_of(mine.packet, &layers, flow_hash, made.flags, flow_request.kinds);
    if (flow_request.wants & FLOW_REQUEST_EXPRESSED)
        ((__global uint64_t *)(flows + expressed_at))[place] = met[thread];
}
#endif
