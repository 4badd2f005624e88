#include "capture/index/digest.h"

#include <stdlib.h>

#define PROBES 4
#define PROBE_SHIFT 15
#define FILTER_MIN_BYTES 8

/* The size is a power of two, so a filter can be halved by laying one half over the other. */
static size_t probe(uint64_t hash, unsigned number, size_t filter_bytes)
{
    return hash >> number * PROBE_SHIFT & (8 * filter_bytes - 1);
}

static inline void filter_add(uint8_t *filter, size_t size, uint64_t hash)
{
    for (unsigned number = 0; number < PROBES; number++) {
        size_t bit = probe(hash, number, size);
        filter[bit / 8] |= (uint8_t)(1 << bit % 8);
    }
}

static bool filter_has(const uint8_t *filter, size_t size, uint64_t hash)
{
    for (unsigned number = 0; number < PROBES; number++) {
        size_t bit = probe(hash, number, size);
        if (!(filter[bit / 8] >> bit % 8 & 1))
            return false;
    }
    return true;
}

uint64_t flow_key_of_id(const struct community_id *id)
{
    uint64_t key;
    memcpy(&key, id->bytes, sizeof key);
    return le64toh(key);
}

uint64_t flow_key_of_datagram(const struct flow_key *name)
{
    uint64_t key = datagram_identification(name);
    for (size_t i = 0; i < KEY_WORDS - 1; i++)
        key = keys_mix(key ^ le64toh(name->words[i]));
    return key;
}

void draft_reset(struct draft *draft)
{
    memset(draft, 0, sizeof *draft);
    draft->digest.span.first_ns = UINT64_MAX;
}

static inline void add_keys(struct digest *digest, struct keys keys)
{
    for (unsigned key = 0; key < keys.count; key++)
        filter_add(digest->filters, KEY_FILTER_MAX_BYTES, keys.hashes[key]);
}

static void add_flow_key(struct digest *digest, uint64_t key)
{
    filter_add(digest->filters + KEY_FILTER_MAX_BYTES, FLOW_FILTER_MAX_BYTES, key);
}

static void add_conversation(struct draft *draft, const struct conversation *conversation)
{
    const struct end *ends = conversation->ends;
    unsigned slot = ends[0].port[1] + 3u * ends[1].port[1] + 5u * ends[0].address[3] +
                    7u * ends[1].address[3] + ends[0].address[15];
    struct conversation *recent = &draft->recent[slot % RECENT_CONVERSATIONS];
    if (memcmp(recent, conversation, sizeof *recent) == 0)
        return;
    *recent = *conversation;
    struct community_id id = community_id_of(conversation);
    add_flow_key(&draft->digest, flow_key_of_id(&id));
}

static void add_datagrams(struct digest *digest, uint32_t link_type, const struct packet *packet,
                          const struct gpucap_layers *layers)
{
    struct ip_fragment fragments[GPUCAP_MAX_HEADERS];
    unsigned count = ip_fragments_in(packet, link_type, layers, fragments);
    for (const struct ip_fragment *each = fragments; each < fragments + count; each++) {
        add_flow_key(digest, flow_key_of_datagram(&each->name));
        digest->span.families |= each->offset ? 0 : SPAN_HAS_FIRST_FRAGMENTS;
    }
}

void draft_add(struct draft *draft, uint32_t link_type, const struct packet *packet)
{
    struct digest *digest = &draft->digest;
    enum family family = family_of(link_type);
    digest->span.first_ns = MIN(digest->span.first_ns, packet->time_ns);
    digest->span.last_ns = MAX(digest->span.last_ns, packet->time_ns);
    digest->span.families |= 1u << family;
    struct view whole = {packet->data, NULL, packet->size};
    add_keys(digest, keys_of(whole, family));

    struct gpucap_layers layers;
    gpucap_parse(packet->data, packet->size, link_type, &layers);
    if (!layers.ip_count)
        return;
    uint32_t inner = layers.ip[layers.ip_count - 1];
    uint32_t outer;
    unsigned type = keys_find_network(whole, family, &outer);
    if (inner != outer || type != (layers.ip_version == 4 ? ETHERTYPE_IP : ETHERTYPE_IPV6))
        add_keys(digest, keys_of((struct view){packet->data + inner, NULL, packet->size - inner},
                                 FAMILY_RAW));
    struct conversation conversation;
    if (conversation_of(packet->data, &layers, &conversation))
        add_conversation(draft, &conversation);
    add_datagrams(digest, link_type, packet, &layers);
}

static bool is_sparse(const uint8_t *filter, size_t size)
{
    size_t set = 0;
    for (const uint64_t *word = (const uint64_t *)filter; word < (const uint64_t *)(filter + size);
         word++)
        set += (size_t)__builtin_popcountll(*word);
    return 16 * set < 8 * size;
}

/* It takes no more of a short span than of a full one, so the index stays under 2.5%. */
static uint16_t shrink(uint8_t *filter, size_t full_bytes, uint64_t span_bytes)
{
    size_t size = full_bytes;
    while (size > FILTER_MIN_BYTES &&
           (size * (SPAN_BYTES / full_bytes) > span_bytes || is_sparse(filter, size))) {
        size /= 2;
        for (size_t i = 0; i < size; i++)
            filter[i] |= filter[size + i];
    }
    return (uint16_t)size;
}

struct digest *draft_seal(struct draft *draft, uint64_t size_bytes)
{
    struct digest *digest = &draft->digest;
    struct span *span = &digest->span;
    struct digest *copy = NULL;
    if (span->first_ns <= span->last_ns) {
        uint8_t *flows = digest->filters + KEY_FILTER_MAX_BYTES;
        span->key_filter_bytes = shrink(digest->filters, KEY_FILTER_MAX_BYTES, size_bytes);
        span->flow_filter_bytes = shrink(flows, FLOW_FILTER_MAX_BYTES, size_bytes);
        copy = must(malloc(sizeof *copy));
        memcpy(mempcpy(copy, digest, sizeof *span + span->key_filter_bytes), flows,
               span->flow_filter_bytes);
    }
    draft_reset(draft);
    return copy;
}

bool digest_may_have(const struct digest *digest, const struct keys *keys)
{
    bool may = true;
    for (unsigned i = 0; i < keys->count && may; i++)
        may = filter_has(digest->filters, digest->span.key_filter_bytes, keys->hashes[i]);
    return may;
}

bool digest_may_have_flow(const struct digest *digest, const uint64_t keys[], size_t count)
{
    const struct span *span = &digest->span;
    bool may = false;
    for (size_t i = 0; i < count && !may; i++)
        may =
            filter_has(digest->filters + span->key_filter_bytes, span->flow_filter_bytes, keys[i]);
    return may;
}
