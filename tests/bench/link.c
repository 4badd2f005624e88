/* The link to the GPU. The driver is loaded by name, so that the program runs without one. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "contenders.h"

/* Far more than any cache holds, in pieces large enough for the link's full rate. */
#define PIECE_BYTES (64 * MIB)
#define PIECES 8

struct link_run {
    void *driver;
    uint8_t *host;
    uint64_t device;
    int status; /* the first call's that failed */
    const char *failed;
};

/* The arguments' types must be the parameters' own. */
#define CALL(run, name, parameters, ...)                                                           \
    do {                                                                                           \
        typedef int function parameters;                                                           \
        function *call = (run)->failed ? NULL : (function *)dlsym((run)->driver, name);            \
        if (!(run)->failed && (!call || ((run)->status = call(__VA_ARGS__))))                      \
            (run)->failed = name;                                                                  \
    } while (0)

static void open_device(struct link_run *run, struct report *report)
{
    int device = 0;
    void *context = NULL;
    CALL(run, "cuInit", (unsigned), 0);
    CALL(run, "cuDeviceGet", (int *, int), &device, 0);
    CALL(run, "cuDeviceGetName", (char *, int, int), report->device, sizeof report->device, device);
    CALL(run, "cuDevicePrimaryCtxRetain", (void **, int), &context, device);
    CALL(run, "cuCtxSetCurrent", (void *), context);
    CALL(run, "cuMemAllocHost_v2", (uint8_t **, size_t), &run->host, PIECES * PIECE_BYTES);
    CALL(run, "cuMemAlloc_v2", (uint64_t *, size_t), &run->device, PIECES * PIECE_BYTES);
}

static void fill(uint8_t *to, const struct frame_set *frame_set)
{
    for (size_t done = 0, i = 0; done < PIECES * PIECE_BYTES;
         done += frame_set->frames[i++ % frame_set->count].size) {
        const struct frame *frame = &frame_set->frames[i % frame_set->count];
        memcpy(to + done, frame->data, MIN(frame->size, PIECES * PIECE_BYTES - done));
    }
}

static void copy_all(struct link_run *run)
{
    for (size_t at = 0; at < PIECES * PIECE_BYTES; at += PIECE_BYTES)
        CALL(run, "cuMemcpyHtoDAsync_v2", (uint64_t, const void *, size_t, void *),
             run->device + at, run->host + at, PIECE_BYTES, NULL);
    CALL(run, "cuStreamSynchronize", (void *), NULL);
}

static bool arrived_whole(struct link_run *run)
{
    uint8_t *back = allocate(PIECE_BYTES);
    bool is_whole = true;
    for (size_t at = 0; at < PIECES * PIECE_BYTES; at += PIECE_BYTES) {
        CALL(run, "cuMemcpyDtoH_v2", (void *, uint64_t, size_t), back, run->device + at,
             PIECE_BYTES);
        is_whole &= memcmp(back, run->host + at, PIECE_BYTES) == 0;
    }
    free(back);
    return is_whole;
}

enum run_result measure_link(const struct scenario *scenario, struct report *report,
                             struct error *error)
{
    struct link_run run = {.driver = dlopen("libcuda.so.1", RTLD_NOW)};
    if (run.driver)
        open_device(&run, report);
    if (!run.driver || run.failed || !run.host) {
        fail(error, run.driver ? "%s fails with error %d" : "no NVIDIA driver is installed",
             run.failed, run.status);
        return RUN_IMPOSSIBLE;
    }
    fill(run.host, &scenario->frame_set);
    copy_all(&run);
    CALL(&run, "cuMemsetD8_v2", (uint64_t, unsigned char, size_t), run.device, 0,
         PIECES * PIECE_BYTES);
    report->queues = 0;
    while (report->measured.period_count < scenario->bench->repeats) {
        uint64_t start_ns = clock_now();
        uint64_t cpu_ns = clock_read(CLOCK_PROCESS_CPUTIME_ID);
        uint64_t bytes = 0;
        for (; clock_now() - start_ns < scenario->bench->duration_ns && !run.failed;
             bytes += PIECES * PIECE_BYTES)
            copy_all(&run);
        measurement_add_period(&report->measured, (double)bytes / report->frame_bytes,
                               clock_now() - start_ns,
                               clock_read(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns);
    }
    bool is_whole = arrived_whole(&run);
    fail(error, run.failed ? "%s fails with error %d" : "wrong result: other bytes arrived",
         run.failed, run.status);
    return run.failed ? RUN_FAILED : is_whole ? RUN_RIGHT : RUN_WRONG;
}
