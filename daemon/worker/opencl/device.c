#include "worker/opencl/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "block/layout.h"

#define PLATFORMS_MOST 16
#define DEVICES_MOST 64

int fail_opencl(struct error *error, cl_int status, const char *call)
{
#define NAMED(code) [-(code)] = #code
    static const char *const names[] = {
        NAMED(CL_DEVICE_NOT_AVAILABLE),
        NAMED(CL_COMPILER_NOT_AVAILABLE),
        NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE),
        NAMED(CL_OUT_OF_RESOURCES),
        NAMED(CL_OUT_OF_HOST_MEMORY),
        NAMED(CL_BUILD_PROGRAM_FAILURE),
        NAMED(CL_INVALID_COMMAND_QUEUE),
        NAMED(CL_INVALID_BINARY),
        NAMED(CL_INVALID_WORK_GROUP_SIZE),
        NAMED(CL_INVALID_BUFFER_SIZE),
    };
#undef NAMED
    const char *name = status < 0 && (size_t)-status < COUNT_OF(names) ? names[-status] : NULL;
    return fail(error, "OpenCL error %d%s%s (in %.*s)", status, name ? ", " : "", name ? name : "",
                (int)strcspn(call, "("), call);
}

static struct device describe(cl_platform_id platform, cl_device_id id)
{
    struct device device = {.id = id, .group_threads = BLOCK_PACKETS};
    char names[2][256] = {"", ""};
    cl_device_type type = 0;
    size_t most = 1;
    clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof names[0], names[0], NULL);
    clGetDeviceInfo(id, CL_DEVICE_NAME, sizeof names[1], names[1], NULL);
    clGetDeviceInfo(id, CL_DEVICE_TYPE, sizeof type, &type, NULL);
    clGetDeviceInfo(id, CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof most, &most, NULL);
    snprintf(device.name, sizeof device.name, "%.40s: %.84s", names[0], names[1]);
    device.is_gpu = type & CL_DEVICE_TYPE_GPU;
    while (device.group_threads > MAX(most, 1))
        device.group_threads /= 2;
    return device;
}

static size_t list_devices(struct device devices[DEVICES_MOST])
{
    cl_platform_id platforms[PLATFORMS_MOST];
    cl_uint platform_count = 0;
    size_t count = 0;
    clGetPlatformIDs(PLATFORMS_MOST, platforms, &platform_count);
    for (cl_uint i = 0; i < MIN(platform_count, PLATFORMS_MOST); i++) {
        cl_device_id ids[DEVICES_MOST];
        cl_uint found = 0;
        clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, DEVICES_MOST, ids, &found);
        for (cl_uint j = 0; j < found && count < DEVICES_MOST; j++)
            devices[count++] = describe(platforms[i], ids[j]);
    }
    return count;
}

static bool is_wanted(const struct device *device, size_t number, const char *wanted)
{
    if (!*wanted)
        return device->is_gpu;
    return wanted[strspn(wanted, "0123456789")] ? strcasestr(device->name, wanted) != NULL
                                                : strtoul(wanted, NULL, 10) == number;
}

/* A judging worker can start no linker, so PoCL must make do with what was compiled beforehand.
 * NVIDIA's cache would not notice a change to an included file. */
static void instruct_drivers(const char *folder)
{
    setenv("POCL_CACHE_DIR", folder, 1);
    setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 1);
    setenv("POCL_SIGFPE_HANDLER", "0", 1);
    setenv("CUDA_CACHE_DISABLE", "1", 1);
    setenv("TMPDIR", folder, 1);
}

int device_open(const struct request *request, struct device *device, struct error *error)
{
    struct device devices[DEVICES_MOST];
    instruct_drivers(request->folder);
    size_t count = list_devices(devices);
    size_t chosen = 0;
    if (!count)
        return fail(error, "there is no OpenCL device; install a driver, such as pocl-opencl-icd");
    while (chosen < count && !is_wanted(&devices[chosen], chosen + 1, request->device))
        chosen++;
    if (chosen == count && *request->device) {
        fail_usage(error, "no OpenCL device fits \"%s\"; these are there:", request->device);
        for (size_t i = 0, used = 0; i < count && used < sizeof error->detail; i++)
            used += (size_t)snprintf(error->detail + used, sizeof error->detail - used, "%zu. %s\n",
                                     i + 1, devices[i].name);
        return -1;
    }
    *device = devices[chosen % count];
    TRY_MAKE(device->context, clCreateContext(NULL, 1, &device->id, NULL, NULL, &status));
    return 0;
}
