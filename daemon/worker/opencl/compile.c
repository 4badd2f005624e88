#include "worker/opencl/compile.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "worker/opencl/device.h"
#include "worker/tools.h"

/* Drivers disagree on how to quote an option, so the kernel's own folder gets a plain name. */
#define USERS_FOLDER "kernel"

static struct device device;

static int lay_out_headers(const char *folder, const char *users_folder, struct error *error)
{
    for (const struct device_header *header = device_headers; header->name; header++)
        if (tool_put_file(folder, header->name, header->text, error))
            return -1;
    for (const char *const *name = standard_headers; *name; name++)
        if (tool_put_file(folder, *name, "#include <worker/opencl/device/libc.h>\n", error))
            return -1;
    char *link = file_join(folder, USERS_FOLDER);
    unlink(link);
    int result = symlink(users_folder, link) ? fail_errno(error, "cannot make %s", link) : 0;
    free(link);
    return result;
}

static cl_int build(cl_program unit, const struct pass *pass)
{
    cl_device_fp_config floats = 0;
    clGetDeviceInfo(device.id, CL_DEVICE_SINGLE_FP_CONFIG, sizeof floats, &floats, NULL);
    char *options = text_format("-cl-std=CL1.2 -I . -I " USERS_FOLDER
                                " -D_OPEN_NET_OPEN_CL_ -DGPUCAP_GROUP_THREADS=%zu%s%s",
                                device.group_threads,
                                floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
                                    ? " -cl-fp32-correctly-rounded-divide-sqrt"
                                    : "",
                                pass->kind == PASS_KERNEL ? "" : " -w");
    cl_int status = clBuildProgram(unit, 1, &device.id, options, NULL, NULL);
    free(options);
    return status;
}

/* The user's file starts after the second #line directive. */
static long lines_before_the_users(const char *source)
{
    long count = 0;
    for (int seen = 0; *source; source += strcspn(source, "\n") + 1) {
        count++;
        if (strncmp(source, "#line ", 6) == 0 && ++seen == 2)
            break;
    }
    return count;
}

/* NVIDIA's compiler ignores #line in its messages, and warns of every kernel that it is one. */
static char *mend_log(char *log, const char *source, const char *users_path)
{
    static const char label[] = "<kernel>:";
    struct bytes text;
    FILE *out = must(open_memstream(&text.data, &text.size));
    for (char *line; (line = strsep(&log, "\n"));) {
        char *rest = strstr(line, label);
        long number = rest && users_path
                          ? strtol(rest + strlen(label), &rest, 10) - lines_before_the_users(source)
                          : 0;
        if (number > 0)
            fprintf(out, "%.*s%s:%ld%s\n", (int)(strstr(line, label) - line), line, users_path,
                    number, rest);
        else if (*line && !strstr(line, "is a kernel, so overriding noinline"))
            fprintf(out, "%s\n", line);
    }
    fclose(out);
    return text.data;
}

static char *take_log(cl_program unit, const char *source, const char *users_path)
{
    size_t size = 0;
    clGetProgramBuildInfo(unit, device.id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = allocate(size + 1);
    clGetProgramBuildInfo(unit, device.id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    char *mended = mend_log(log, source, users_path);
    free(log);
    return mended;
}

/* On other back ends, the entry point's call makes the compiler find these. */
static int check_function(cl_program unit, const struct program *program, const struct pass *pass,
                          struct error *error)
{
    const char *name = pass_function(program, pass);
    cl_uint count = 0;
    cl_kernel kernel = clCreateKernel(unit, name, NULL);
    if (kernel) {
        clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL);
        clReleaseKernel(kernel);
    }
    if (count == 1 + pass->buffer_count)
        return 0;
    char *log = kernel ? text_format("%s has %u arguments, but is given its block and %u buffers",
                                     name, count, pass->buffer_count)
                       : text_format("it has no OPEN_NET_KERNEL function named %s", name);
    backend_refuse(program, pass, log, error);
    free(log);
    return -1;
}

static int take_image(cl_program unit, struct bytes *image, struct error *error)
{
    TRY(clGetProgramInfo(unit, CL_PROGRAM_BINARY_SIZES, sizeof image->size, &image->size, NULL));
    image->data = allocate(image->size + 1);
    TRY(clGetProgramInfo(unit, CL_PROGRAM_BINARIES, sizeof image->data, &image->data, NULL));
    return 0;
}

static int compile_here(const char *source, const struct program *program, const struct pass *pass,
                        struct bytes *image, struct error *error)
{
    cl_program unit;
    TRY_MAKE(unit, clCreateProgramWithSource(device.context, 1, &source, NULL, &status));
    cl_int status = build(unit, pass);
    char *log = take_log(unit, source, pass->kind == PASS_KERNEL ? pass_path(program, pass) : NULL);
    int result;
    if (status == CL_SUCCESS) {
        log_quote(log + strspn(log, " \n"));
        result = (pass->kind == PASS_KERNEL && check_function(unit, program, pass, error)) ||
                 take_image(unit, image, error);
    } else {
        result = status == CL_BUILD_PROGRAM_FAILURE ? backend_refuse(program, pass, log, error)
                                                    : fail_opencl(error, status, "clBuildProgram");
    }
    free(log);
    clReleaseProgram(unit);
    return result ? -1 : 0;
}

int opencl_compile(const struct program *program, const struct request *request,
                   struct bytes *image, struct error *error)
{
    const struct pass *pass = &program->passes[request->pass];
    if (!device.context && device_open(request, &device, error))
        return -1;
    char *typed = file_folder_of(pass->kind == PASS_KERNEL ? pass_path(program, pass) : "/");
    char *users_folder = realpath(typed, NULL);
    char *source = backend_source(program, pass, "worker/opencl/device");
    int home = open(".", O_PATH | O_CLOEXEC);
    int result = lay_out_headers(request->folder, users_folder ? users_folder : "/", error);
    if (result == 0)
        result = chdir(request->folder) ? fail_errno(error, "cannot enter %s", request->folder)
                                        : compile_here(source, program, pass, image, error);
    if (fchdir(home) && result == 0)
        result = fail_errno(error, "cannot return to the working folder");
    close(home);
    free(source);
    free(users_folder);
    free(typed);
    return result;
}
