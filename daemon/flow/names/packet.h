/* Takes one packet to its sender's reader, and looks up the names that it completes. */
#pragma once

#include "flow/names/senders.h"
#include "lists/finds.h"

/* Returns the listed ones, which the caller frees; or NULL. */
struct find *name_packet_read(struct senders *senders, const struct block_view *view,
                              uint32_t index, uint32_t hash);
