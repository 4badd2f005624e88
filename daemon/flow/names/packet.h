/* Takes one packet to its sender's reader, and looks up the names that it completes. */
#pragma once

#include "block/deal.h"
#include "flow/names/partial.h"
#include "flow/names/senders.h"
#include "lists/finds.h"

/* Returns the rules that it meets by those. The caller frees the finds, which start as NULL.
 * `joined` is what the packet completes as a fragment, or NULL. */
uint64_t name_packet_read(struct senders *senders, const struct block_view *view,
                          const struct deal_item *item, const struct joined_packet *joined,
                          struct find **finds);
