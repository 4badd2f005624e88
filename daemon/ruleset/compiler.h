/* Compiles a program's passes in a short-lived worker, and remembers the latest images by source,
 * includes and sink. Any thread. */
#pragma once

#include "worker/process.h"

struct machine {
    enum backend backend;
    uint32_t architecture;
    const char *device; /* the setting that picks OpenCL's, which lasts for the run; or NULL */
};

/* A program followed by its images, as a worker loads them. */
struct build {
    struct machine machine;
    struct bytes bytes;
    uint64_t image_bytes[MAX_PASSES];
};

/* Adds the files that the kernels include to `includes`, on failure too. On success, it replaces
 * `build`, whose bytes the caller frees. */
int compiler_build(const struct program *program, struct machine machine, struct build *build,
                   struct paths *includes, struct error *error);

/* Compiles one kernel for the CPU with that back end's macros, as worker/cpu/device/probe.h
 * describes. The fingerprint is of its source and includes. The caller frees the image, on failure
 * too. */
int compiler_probe(struct program *program, unsigned kernel, enum backend backend,
                   struct bytes *image, uint64_t *fingerprint, struct error *error);
