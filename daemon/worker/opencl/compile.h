#pragma once

#include "worker/backend.h"

/* See backend_ops.compile. The image is the driver's own binary. */
int opencl_compile(const struct program *program, const struct request *request,
                   struct bytes *image, struct error *error);
