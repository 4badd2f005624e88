/* Compresses pieces on threads of its own. They come back in order, each with its separator, as
 * frame.h describes. One thread uses it. */
#pragma once

#include "base/error.h"

struct compressor;

/* No piece is larger than `piece_bytes`. Returns NULL on failure. */
struct compressor *compressor_new(size_t piece_bytes, struct error *error);
void compressor_free(struct compressor *compressor);

/* The most that a piece of this size may become. */
size_t compressor_bound(size_t size_bytes);

/* Where the next piece goes; NULL until another has been collected. */
uint8_t *compressor_input(struct compressor *compressor);

/* An empty piece stays empty. */
void compressor_submit(struct compressor *compressor, size_t size_bytes);

/* The oldest piece, of which there must be one. It lasts until the next is submitted. NULL if it is
 * not ready and `waits` is false. */
const uint8_t *compressor_collect(struct compressor *compressor, bool waits, size_t *size_bytes);
