#include "worker/cuda/compile.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <nvrtc.h>

#include "base/log.h"

#define MAX_HEADERS 128
#define TYPICAL_ARCHITECTURE 80

/* The newest that NVRTC knows and the device runs; 0 if there is none. */
static int nearest_architecture(int architecture)
{
    int count = 0;
    int nearest = 0;
    nvrtcGetNumSupportedArchs(&count);
    int *known = allocate((size_t)count * sizeof *known);
    nvrtcGetSupportedArchs(known);
    for (int i = 0; i < count; i++)
        if (known[i] <= architecture)
            nearest = MAX(nearest, known[i]);
    free(known);
    return nearest;
}

static nvrtcResult create(nvrtcProgram *unit, const char *source)
{
    const char *names[MAX_HEADERS];
    const char *texts[MAX_HEADERS];
    int count = 0;
    for (const struct device_header *header = device_headers; header->name; header++) {
        bool stands_in = strcmp(header->name, "worker/cuda/device/libc.h") == 0;
        for (size_t i = 0;
             (stands_in ? standard_headers[i] != NULL : i == 0) && count < MAX_HEADERS; i++) {
            names[count] = stands_in ? standard_headers[i] : header->name;
            texts[count++] = header->text;
        }
    }
    return nvrtcCreateProgram(unit, source, "pass.cu", count, texts, names);
}

static char *take_log(nvrtcProgram unit)
{
    size_t size = 0;
    nvrtcGetProgramLogSize(unit, &size);
    char *log = allocate(size + 1);
    nvrtcGetProgramLog(unit, log);
    return log;
}

static nvrtcResult take_image(nvrtcProgram unit, bool native, struct bytes *image)
{
    nvrtcResult status = (native ? nvrtcGetCUBINSize : nvrtcGetPTXSize)(unit, &image->size);
    if (status != NVRTC_SUCCESS)
        return status;
    image->data = allocate(image->size + 1);
    return (native ? nvrtcGetCUBIN : nvrtcGetPTX)(unit, image->data);
}

int cuda_compile(const struct program *program, const struct request *request, struct bytes *image,
                 struct error *error)
{
    const struct pass *pass = &program->passes[request->pass];
    int architecture = request->architecture ? (int)request->architecture : TYPICAL_ARCHITECTURE;
    int nearest = nearest_architecture(architecture);
    if (!nearest)
        return fail(error, "this NVRTC does not support compute capability %d.%d",
                    architecture / 10, architecture % 10);
    char *source = backend_source(program, pass, "worker/cuda/device");
    nvrtcProgram unit;
    nvrtcResult status = create(&unit, source);
    free(source);
    if (status != NVRTC_SUCCESS)
        return fail(error, "NVRTC cannot start: %s", nvrtcGetErrorString(status));

    bool native = nearest == architecture;
    char target[32];
    snprintf(target, sizeof target, "-arch=%s_%d", native ? "sm" : "compute", nearest);
    char *include = backend_include_option(program, pass);
    /* A fused multiply-add would round unlike other back ends. Generated code is not warned of. The
     * steps for lists take longest, and two threads can share them. */
    const char *options[] = {target,
                             "-default-device",
                             "-fmad=false",
                             include,
                             "-D_OPEN_NET_CUDA_",
                             pass->kind == PASS_KERNEL ? "-lineinfo" : "-w",
                             pass->kind == PASS_LISTS ? "-split-compile=2" : "-split-compile=1"};
    status = nvrtcCompileProgram(unit, COUNT_OF(options), options);
    if (status == NVRTC_SUCCESS)
        status = take_image(unit, native, image);

    char *log = take_log(unit);
    int result = 0;
    if (status == NVRTC_SUCCESS)
        log_quote(log);
    else if (status == NVRTC_ERROR_COMPILATION)
        result = backend_refuse(program, pass, log, error);
    else
        result = fail(error, "NVRTC failed: %s: %s", nvrtcGetErrorString(status), log);
    free(log);
    free(include);
    nvrtcDestroyProgram(&unit);
    return result;
}
