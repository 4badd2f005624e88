/* Writes a user buffer's file. */
#pragma once

#include "ruleset/buffers.h"

/* Puts `content`, which it takes over, at the buffer's `save_path`. If a fault has reset the
 * buffer, the earlier file is kept beside it, with a warning. It gives up on a disk that stalls. */
int buffer_save(const struct user_buffer *buffer, struct shared *content, struct error *error);
