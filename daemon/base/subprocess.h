/* Runs a library call that may exit, crash or never return in a child process. */
#pragma once

#include <stdio.h>

#include "base/file.h"

enum subprocess_end {
    SUBPROCESS_DONE,
    SUBPROCESS_FAILED, /* it could not start, or was interrupted; `error` says which */
    SUBPROCESS_DIED,
    SUBPROCESS_TOO_SLOW,
};

/* On SUBPROCESS_DONE, `output` has what `work` wrote, and the caller frees it. */
enum subprocess_end subprocess_run(void (*work)(FILE *out, const void *context),
                                   const void *context, uint64_t limit_ns, struct bytes *output,
                                   struct error *error);
