/* Searches a list's table on the CPU. */
#pragma once

#include "base/error.h"
#include "config/settings.h"
#include "lists/device/anchors.h"

/* One thread's working memory. It starts zeroed. */
struct searcher {
    struct hs_scratch *scratch;
};

/* Makes it fit for this table too. */
int searcher_prepare(struct searcher *searcher, const struct table *table, struct error *error);
void searcher_clear(struct searcher *searcher);

/* Without Hyperscan. Returns an entry that the payload holds, or 0. */
uint32_t search_strings(const struct table *table, struct payload payload);

/* Returns a string with bytes on both sides of the boundary, or 0. The payload starts with the last
 * SHORT_STRING_BYTES - 1 bytes before the boundary, if there are so many. `state` is the trie's,
 * which this takes on from the boundary for as long as it may begin before that. So it is the state
 * at the end only if it is deeper than the bytes after the boundary. */
uint32_t search_across(const struct table *table, struct payload payload, uint64_t *state);

/* Returns an entry that the packet has, or 0. The packet lies in a block. */
uint32_t search(struct searcher *searcher, enum list_kind kind, const struct table *table,
                const uint8_t *packet, const struct gpucap_layers *layers);

/* Makes a GPU's result for a list of regexes into what `search` would return. */
uint32_t search_fallbacks(struct searcher *searcher, const struct table *table,
                          const uint8_t *packet, const struct gpucap_layers *layers,
                          uint32_t result);
