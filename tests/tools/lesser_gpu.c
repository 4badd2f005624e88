/* Linked into a copy of the CUDA worker, it makes the GPU seem a lesser one, with no change to the
 * real one's settings. With NO_READ_ONLY set, it cannot pin memory read-only. With EXCLUSIVE naming
 * a file, it is in exclusive-process mode, and belongs to whoever has that file's lock. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>

#include <cuda_runtime_api.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__typeof__(cudaHostRegister) __real_cudaHostRegister, __wrap_cudaHostRegister;
__typeof__(cudaSetDevice) __real_cudaSetDevice, __wrap_cudaSetDevice;
__typeof__(cudaDeviceGetAttribute) __real_cudaDeviceGetAttribute, __wrap_cudaDeviceGetAttribute;

cudaError_t __wrap_cudaHostRegister(void *start, size_t size, unsigned flags)
{
    if (getenv("NO_READ_ONLY") && (flags & cudaHostRegisterReadOnly))
        return cudaErrorNotSupported;
    return __real_cudaHostRegister(start, size, flags);
}

cudaError_t __wrap_cudaSetDevice(int device)
{
    static int fd = -1;
    const char *path = getenv("EXCLUSIVE");
    if (path && fd < 0 && flock(fd = open(path, O_RDONLY | O_CLOEXEC), LOCK_EX | LOCK_NB))
        return cudaErrorDevicesUnavailable;
    return __real_cudaSetDevice(device);
}

cudaError_t __wrap_cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device)
{
    cudaError_t status = __real_cudaDeviceGetAttribute(value, attribute, device);
    if (attribute == cudaDevAttrComputeMode && getenv("EXCLUSIVE"))
        *value = cudaComputeModeExclusiveProcess;
    return status;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
