/* What the OpenCL back end holds: opencl.c makes it, and judge.c uses it. */
#pragma once

#include "block/layout.h"
#include "worker/opencl/device.h"
#include "worker/opencl/device/shapes.h"

#define SLOTS_MOST 8
#define COPY_KIT_AT (BLOCK_MAX_BYTES + KERNEL_SLACK_BYTES)
#define OUT_HEAD_BYTES CACHE_LINE

/* One thread's. A kernel object holds its arguments, so each thread has its own of those too. */
struct slot {
    cl_command_queue queue;
    cl_mem pristine;
    cl_mem met;
    cl_mem found; /* zeros between lists */
    cl_mem copy;
    cl_mem out;
    cl_mem flows; /* this and the next are NULL unless the program describes flows */
    cl_kernel describer;
    cl_mem entries; /* and these two, unless it has regexes */
    cl_kernel regex_finder;
    cl_kernel kernels[MAX_PASSES];
    uint64_t *host_met;
    uint16_t *host_marks;
};

struct opencl {
    struct device device;
    const uint8_t *arena;
    const struct load *load;
    cl_program units[MAX_PASSES];
    cl_mem tables[MAX_LISTS];
    cl_mem buffers[MAX_RULES][MAX_BUFFERS];
    unsigned slot_count;
    struct slot slots[SLOTS_MOST];
};

/* Returns once the batch's results are in the worker ring. */
int opencl_judge(struct opencl *opencl, unsigned slot_number, const struct batch *batch,
                 struct error *error);
