/* Deletes a capture's oldest files until it is within its limits. */
#pragma once

#include "block/sink.h"
#include "capture/store/disk_guard.h"
#include "capture/store/post_rotate.h"

struct retention {
    const struct capture_settings *capture;
    const struct paths *spared;
    const struct post_rotate *post_rotate;
    struct sink *sink;
    struct disk_guard *guard;
    uint64_t quiet_until_ns; /* it warns once an hour */

    /* What a sweep leaves: another is needed at this time on the monotonic clock, or once an
     * open file is this large. */
    uint64_t due_ns;
    uint64_t due_bytes;
};

/* With `growing`, room is made for all that the open files may become. The latest file is never
 * deleted, nor one that is in use. Those that are queued for the command or for upload go last. */
void retention_sweep(struct retention *retention, bool growing);
