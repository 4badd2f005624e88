/* Finding an OpenCL device, and what all of this back end's files share. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "worker/backend.h"

#define TRY(call)                                                                                  \
    do {                                                                                           \
        cl_int try_status = (call);                                                                \
        if (try_status != CL_SUCCESS)                                                              \
            return fail_opencl(error, try_status, #call);                                          \
    } while (0)

/* For a call whose last argument is `&status`. */
#define TRY_MAKE(result, call)                                                                     \
    do {                                                                                           \
        cl_int status;                                                                             \
        (result) = (call);                                                                         \
        if (status != CL_SUCCESS)                                                                  \
            return fail_opencl(error, status, #call);                                              \
    } while (0)

struct device {
    cl_device_id id;
    cl_context context;
    char name[128];
    bool is_gpu;
    size_t group_threads; /* in a user's kernel */
};

/* The first whose number or name fits `request->device`; if that is empty, the first GPU, or else
 * the first of any kind. The driver may keep files in `request->folder`. */
int device_open(const struct request *request, struct device *device, struct error *error);

int fail_opencl(struct error *error, cl_int status, const char *call);
