/* A compressed capture is one zstd frame, because Wireshark 4.0 loses its place between frames. To
 * be cut after a crash and skipped through all the same, the frame is made of pieces: runs of
 * blocks that hold whole records and refer to nothing before them. A separator follows each piece:
 * three blocks that repeat a byte zero times, whose bytes give the piece's size.
 *
 *     header, separator | piece, separator | piece, separator | ... | last block | checksum
 *
 * A cut would make the checksum wrong, so a file gets it, and its flag in the header, as it closes.
 * For a file that is open, mended or read in part, each piece ends in a check of its own. That is
 * four such blocks, with an empty block after each so that they form no separator.
 */
#pragma once

#include <string.h>

#include "base/common.h"

#define FRAME_WINDOW_LOG 20
#define FRAME_BLOCK_HEADER_BYTES 3
#define FRAME_BLOCK_MAX_BYTES (128 * KIB)
#define FRAME_BLOCK_REPEATED 1 /* a type */
#define FRAME_SEPARATOR_BYTES 12
#define FRAME_CHECK_BYTES 28
#define FRAME_FLAGS_AT 4
#define FRAME_HAS_CHECKSUM 4 /* among the flags */
#define FRAME_CHECKSUM_BYTES 4
#define FRAME_ZERO_AT 7 /* a byte that is always 0 */

static const uint8_t frame_start[] = {
    0x28, 0xb5, 0x2f, 0xfd, 0, (FRAME_WINDOW_LOG - 10) << 3, 2, 0, 0, 0, 2, 0, 0, 0, 2, 0, 0, 0};
static const uint8_t frame_end[] = {1, 0, 0};

struct frame_block {
    size_t body_bytes; /* after its header */
    bool is_empty;
    bool is_last;
    bool is_too_long;
};

static inline struct frame_block frame_read_block(const uint8_t *at)
{
    uint32_t header = (uint32_t)at[2] << 16 | (uint32_t)at[1] << 8 | at[0];
    uint32_t size = header >> 3;
    return (struct frame_block){(header >> 1 & 3) == FRAME_BLOCK_REPEATED ? 1 : size, !size,
                                header & 1, size > FRAME_BLOCK_MAX_BYTES};
}

static inline void frame_put_separator(uint8_t *to, size_t piece_bytes)
{
    for (size_t at = 0; at < FRAME_SEPARATOR_BYTES; at += 4, piece_bytes >>= 8)
        memcpy(to + at, (uint8_t[]){FRAME_BLOCK_REPEATED << 1, 0, 0, (uint8_t)piece_bytes}, 4);
}

/* The size that a separator gives; 0 if this is no separator. */
static inline size_t frame_read_separator(const uint8_t *at)
{
    uint8_t separator[FRAME_SEPARATOR_BYTES];
    size_t piece_bytes = (size_t)at[11] << 16 | (size_t)at[7] << 8 | at[3];
    frame_put_separator(separator, piece_bytes);
    return memcmp(separator, at, sizeof separator) == 0 ? piece_bytes : 0;
}
