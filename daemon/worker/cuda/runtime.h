/* What the CUDA back end's files share. */
#pragma once

#include <cuda_runtime_api.h>

#include "worker/backend.h"

#define STREAMS 8

#define TRY(call)                                                                                  \
    do {                                                                                           \
        cudaError_t status = (call);                                                               \
        if (status != cudaSuccess)                                                                 \
            return fail_cuda(error, status, #call);                                                \
    } while (0)

/* A stream, and the device's memory for the batch that is on it. */
struct slot {
    cudaStream_t stream;
    bool has_joined;     /* its batch is on an earlier one's stream instead, in the same launch */
    cudaEvent_t reached; /* a thread that waits for it sleeps */
    void *pristine;
    void *copy;
    void *met;
    void *payloads;
    void *flows; /* laid out as in the results, from the flow metadata on */
};

int fail_cuda(struct error *error, cudaError_t status, const char *call);

/* Loads an image, and finds in it each kernel whose name is not NULL. */
int load_kernels(struct bytes image, cudaLibrary_t *library, const char *const names[],
                 size_t count, cudaKernel_t kernels[], struct error *error);
