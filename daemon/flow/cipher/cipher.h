/* Tells which packets hold nothing but the encrypted data of TLS, QUIC or SSH. It goes by what it
 * has read of a flow's handshake and framing, and never by a port or by how random bytes look. */
#pragma once

#include "block/burst.h"
#include "flow/table.h"

/* Takes each packet, in order, of a flow that has EXTENSION_CIPHER, and any with METADATA_GREETS.
 */
bool cipher_take(struct flow_table *table, struct flow *flow, const struct block_view *view,
                 uint32_t index, const struct flow_metadata *metadata);
