/* With flow_key, the scopes that flows have had, so that one can be found by its addresses and
 * ports alone. */
#pragma once

#include "block/burst.h"

#define SCOPES_MOST 16384

/* It starts as zeros. */
struct scopes {
    _Atomic uint64_t known[SCOPES_MOST]; /* 0 in an empty slot */
};

/* Any thread, for a packet that begins a flow. When many share a slot, the latest
 * takes it. */
void scopes_note(struct scopes *scopes, const struct block_view *view, uint32_t index);
