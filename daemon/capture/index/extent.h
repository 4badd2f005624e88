/* Finds the end of the last whole record, block or compressed piece in a capture that may be torn.
 */
#pragma once

#include "base/common.h"

/* Where each compressed piece ends, in the file and after decompression. */
struct separators {
    size_t count;
    struct separator {
        uint64_t unpacked;
        uint64_t packed;
    } * items;
};

struct extent {
    uint64_t end;
    bool needs_frame_end; /* to make a valid file of what comes before that */
};

/* Walks on from `start`, where a unit is known to begin. What follows the result is an unfinished
 * unit or zeros; or in a file that was `never_closed`, a few MiB of anything. A file of another
 * kind, or with other damage, counts as whole. */
struct extent extent_find(int fd, uint64_t start, uint64_t size_bytes, bool never_closed);

/* Whether gpucap compressed the file, and its header says that a checksum ends it. */
bool extent_has_checksum(int fd);

/* Finds none unless gpucap compressed the file. The caller frees the items. */
struct separators extent_list_separators(int fd, uint64_t size_bytes);
