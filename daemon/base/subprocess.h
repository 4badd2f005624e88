/* Child processes: other programs, and library calls that may exit, crash or never return. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "base/file.h"

enum subprocess_end {
    SUBPROCESS_DONE,
    SUBPROCESS_FAILED, /* it could not start, or was interrupted; `error` says which */
    SUBPROCESS_DIED,
    SUBPROCESS_TOO_SLOW,
};

/* On SUBPROCESS_DONE, `output` has what `work` wrote, and the caller frees it. `work` can
 * limit a step of its own with alarm(). */
enum subprocess_end subprocess_run(void (*work)(FILE *out, const void *context),
                                   const void *context, uint64_t limit_ns, struct bytes *output,
                                   struct error *error);

/* Whether subprocess_start would find it. */
bool subprocess_can_find(const char *program);

/* Runs a program with no shell, in credentials_environment. In a group of its own, it outlives a
 * Ctrl-C. Its descriptors 0 to 3 are `fds`; for -1, it gets /dev/null as 0 and nothing as 3.
 * Returns an errno value. */
int subprocess_start(char *const words[], const int fds[4], pid_t *pid);
