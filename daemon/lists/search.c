#include "lists/search.h"

#include <stdlib.h>

#include <hs.h>

#include "base/log.h"
#include "lists/device/addresses.h"
#include "lists/device/domains.h"
#include "lists/device/trie.h"

int searcher_prepare(struct searcher *searcher, const struct table *table, struct error *error)
{
    const uint64_t databases[] = {table->hyperscan_at, table->regexes.fallbacks_at};
    hs_error_t status = HS_SUCCESS;
    for (size_t i = 0; i < COUNT_OF(databases) && status == HS_SUCCESS; i++)
        if (databases[i])
            status =
                hs_alloc_scratch(TABLE_AT(hs_database_t, table, databases[i]), &searcher->scratch);
    return status == HS_SUCCESS ? 0 : fail(error, "Hyperscan cannot start: status %d", status);
}

void searcher_clear(struct searcher *searcher)
{
    hs_free_scratch(searcher->scratch);
    searcher->scratch = NULL;
}

static int stop_at_first(unsigned id, unsigned long long from, unsigned long long to,
                         unsigned flags, void *entry)
{
    (void)from;
    (void)to;
    (void)flags;
    *(uint32_t *)entry = id;
    return 1;
}

/* A GPU finds matches in no order, so every back end names the first regex in the list. */
static int keep_lowest(unsigned id, unsigned long long from, unsigned long long to, unsigned flags,
                       void *entry)
{
    (void)from;
    (void)to;
    (void)flags;
    uint32_t *lowest = entry;
    *lowest = *lowest ? MIN(*lowest, id) : id;
    return *lowest == 1;
}

static uint32_t scan(struct searcher *searcher, const hs_database_t *database,
                     match_event_handler take, const uint8_t *packet,
                     const struct gpucap_layers *layers, uint32_t entry)
{
    hs_error_t status = hs_scan(database, (const char *)packet + layers->payload,
                                layers->payload_size, 0, searcher->scratch, take, &entry);
    if (status == HS_SUCCESS || status == HS_SCAN_TERMINATED)
        return entry;
    /* Only damaged memory can cause it. To go on would be to miss packets in silence. */
    log_error("Hyperscan failed with status %d", status);
    abort();
}

/* Of several strings, the one that is named has the first anchor. Those of long strings may lie
 * before the payload's base. */
static bool comes_first(struct hit one, struct hit other)
{
    if (!other.entry || one.at != other.at)
        return !other.entry || (int32_t)one.at < (int32_t)other.at;
    return one.width != other.width ? one.width < other.width : one.offset < other.offset;
}

/* For the long string that ends just before `end`. */
static struct hit hit_of(const struct table *table, uint32_t number, uint32_t end)
{
    const struct long_string *string = trie_string(table, number);
    return (struct hit){string->entry, end - string->size + string->anchor_offset, ANCHOR_BYTES,
                        string->anchor_offset, true};
}

uint32_t search_strings(const struct table *table, struct payload payload)
{
    struct hit best = anchors_find(table, payload, 0, 1);
    uint64_t state = 0;
    for (uint32_t at = payload.start; best.has_excerpt && at < payload.end;) {
        if (best.entry)
            payload.end = MIN(payload.end, best.at + table->prefixes.longest);
        uint32_t string = trie_next(table, payload, &at, &state);
        if (string && comes_first(hit_of(table, string, at), best))
            best = hit_of(table, string, at);
    }
    return best.entry;
}

uint32_t search_across(const struct table *table, struct payload payload, uint64_t *state)
{
    struct payload near = payload;
    near.end = MIN(payload.end, payload.boundary + SHORT_STRING_BYTES - 1);
    struct hit best = payload.boundary ? anchors_find(table, near, 0, 1) : (struct hit){0};
    for (uint32_t at = payload.boundary; table->trie.slot_bits && at < payload.end;) {
        if (at >= near.end && state_depth(*state) <= at - payload.boundary)
            break;
        *state = trie_step(table, *state, payload, at++);
        uint32_t string = *state ? link_string(trie_link(table, *state)) : 0;
        if (string && trie_string(table, string)->size > at - payload.boundary &&
            comes_first(hit_of(table, string, at), best))
            best = hit_of(table, string, at);
    }
    return best.entry;
}

uint32_t search(struct searcher *searcher, enum list_kind kind, const struct table *table,
                const uint8_t *packet, const struct gpucap_layers *layers)
{
    if (kind == LIST_ADDRESSES)
        return addresses_find(table, packet, layers);
    if (kind == LIST_DOMAINS)
        return domains_find(table, packet, layers);
    if (!layers->payload_size)
        return 0;
    if (table->hyperscan_at) {
        uint32_t entry =
            scan(searcher, TABLE_AT(hs_database_t, table, table->hyperscan_at),
                 kind == LIST_REGEXES ? keep_lowest : stop_at_first, packet, layers, 0);
        if (!entry || !table->hyperscan_is_inexact)
            return entry;
    }
    struct payload payload = {packet, layers->payload, layers->payload + layers->payload_size, 0};
    return search_strings(table, payload);
}

uint32_t search_fallbacks(struct searcher *searcher, const struct table *table,
                          const uint8_t *packet, const struct gpucap_layers *layers,
                          uint32_t result)
{
    if (!(result & REGEX_UNSURE))
        return result;
    return scan(searcher, TABLE_AT(hs_database_t, table, table->regexes.fallbacks_at), keep_lowest,
                packet, layers, result & ~REGEX_UNSURE);
}
