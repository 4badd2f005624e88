#pragma once

#include "worker/backend.h"

/* Where a debugger is told that the embedded headers are, as they are once installed. */
#define CPU_HEADER_FOLDER "/usr/include"

/* A pass into a shared object, by the host's `cc`. */
int cpu_compile(const struct program *program, const struct request *request, struct bytes *image,
                struct error *error);
