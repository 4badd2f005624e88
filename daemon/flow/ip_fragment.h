#pragma once

#include "block/burst.h"
#include "parse/ip_fragment.h"

/* As ip_fragments_of. `scope_parts` are those of SCOPE_PARTS that tell datagrams apart. */
unsigned ip_fragments_read(const struct block_view *view, uint32_t index, uint32_t scope_parts,
                           struct ip_fragment fragments[], unsigned most);
