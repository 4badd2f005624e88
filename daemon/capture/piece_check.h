/* The check that ends each piece of a compressed capture; see frame.h. */
#pragma once

#include "base/common.h"

/* Adds FRAME_CHECK_BYTES after the piece's blocks. */
void piece_check_append(uint8_t *blocks, size_t size);

/* Follows one zstd frame as it is read. The caller frees it with free(). */
struct piece_verifier *piece_verifier_new(void);

/* Takes the frame's next bytes, and returns false once a piece has proved to be damaged. Another
 * program's frame passes, and so does one whose pieces have no checks. */
bool piece_verifier_take(struct piece_verifier *verifier, const uint8_t *data, size_t size);
