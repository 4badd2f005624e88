#include "lists/search.h"

#include <stdlib.h>

#include <hs.h>

#include "base/log.h"
#include "lists/device/addresses.h"
#include "lists/device/anchors.h"
#include "lists/device/domains.h"

static const hs_database_t *database_of(const struct table *table)
{
    return TABLE_AT(hs_database_t, table, table->hyperscan_at);
}

int searcher_prepare(struct searcher *searcher, const struct table *table, struct error *error)
{
    hs_error_t status =
        table->hyperscan_at ? hs_alloc_scratch(database_of(table), &searcher->scratch) : HS_SUCCESS;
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

static uint32_t scan(struct searcher *searcher, const struct table *table, const uint8_t *payload,
                     uint32_t size)
{
    uint32_t entry = 0;
    hs_error_t status = hs_scan(database_of(table), (const char *)payload, size, 0,
                                searcher->scratch, stop_at_first, &entry);
    if (status == HS_SUCCESS || status == HS_SCAN_TERMINATED)
        return entry;
    /* Only damaged memory can cause it. To go on would be to miss packets in silence. */
    log_error("Hyperscan failed with status %d", status);
    abort();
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
    if (table->hyperscan_at)
        return scan(searcher, table, packet + layers->payload, layers->payload_size);
    struct payload payload = {packet, layers->payload, layers->payload + layers->payload_size, 0};
    return anchors_find(table, payload, 0, 1);
}
