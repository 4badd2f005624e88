/* Device code: OpenCL's step for lists. It takes `rules`, those that name the list, from the
 * packets that it does not hold. On a GPU, `lanes` threads share a payload. */
#include "lists/device/addresses.h"
#include "lists/device/domains.h"
#include "lists/device/sieve.h"
#include "worker/opencl/device/steps.h"

/* `kind` is an enum list_kind. Only those that are needed are compiled. */
GPUCAP_INLINE bool holds(__global const struct table *table, uint32_t kind, struct mine mine,
                         uint32_t lane, uint32_t lanes)
{
    struct gpucap_layers layers;
    gpucap_parse(mine.packet, mine.info.size, mine.header->link_type, &layers);
    struct payload payload = {mine.packet, layers.payload, layers.payload + layers.payload_size};
#ifdef HAS_addresses
    if (kind == 0)
        return addresses_find(table, mine.packet, &layers) != 0;
#endif
#ifdef HAS_domains
    if (kind == 1)
        return domains_find(table, mine.packet, &layers) != 0;
#endif
#ifdef HAS_strings
    if (kind == 2)
        return layers.payload_size && anchors_find(table, payload, lane, lanes);
#endif
#ifdef HAS_regexes
    if (kind == 3)
        return layers.payload_size && sieve_passes(table, payload, lane, lanes);
#endif
    return false;
}

/* With `lanes` of 0, it applies what the launch before it has found. */
__kernel void gpucap_narrow(__global const uint8_t *pristine, __global uint64_t *met,
                            __global uint32_t *found, __global const struct table *table,
                            uint64_t rules, uint32_t kind, uint32_t lanes)
{
    uint32_t thread = get_global_id(0);
    uint32_t place = lanes ? thread / lanes : thread;
    if (!lanes) {
        met[place] &= found[place] ? ~0ul : ~rules;
        found[place] = 0;
    } else if ((met[place] & rules) &&
               holds(table, kind, find_mine(pristine, place), thread % lanes, lanes)) {
        found[place] = 1;
    }
}
