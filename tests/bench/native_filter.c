#include "native_filter.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "base/file.h"
#include "rules/live_expression.h"
#include "rules/translate.h"
#include "worker/backend.h"
#include "worker/tools.h"

static int put_sources(const char *folder, const char *expression, struct error *error)
{
    struct bpf_program program;
    if (live_expression_compile(expression, DLT_EN10MB, false, &program, error))
        return -1;
    char *source;
    FILE *out = must(open_memstream(&source, &(size_t){0}));
    fputs("#include <tests/bench/device/burst.h>\n", out);
    int result = translate_bpf(out, "accepts", &program, error);
    fclose(out);
    pcap_freecode(&program);
    result = result ? -1 : tool_put_file(folder, "filter.c", source, error);
    for (const struct device_header *header = device_headers; header->name && !result; header++)
        result = tool_put_file(folder, header->name, header->text, error);
    free(source);
    return result;
}

static native_filter *build(const char *folder, struct error *error)
{
    char *source = file_join(folder, "filter.c");
    char *library = file_join(folder, "filter.so");
    const char *command[] = {"cc", "-O3",  "-march=native", "-shared", "-fPIC", "-D_OPEN_NET_CPU_",
                             "-I", folder, source,          "-o",      library, NULL};
    char log[256];
    int status = tool_run(command, log, sizeof log, error);
    void *handle = status ? NULL : dlopen(library, RTLD_NOW);
    if (status >= 0 && !handle)
        fail(error, "cannot compile the expression with cc: %s", status ? log : dlerror());
    free(source);
    free(library);
    return handle ? (native_filter *)dlsym(handle, "filter_burst") : NULL;
}

native_filter *native_filter_compile(const char *expression, struct error *error)
{
    char *folder = file_make_folder(error);
    if (!folder)
        return NULL;
    native_filter *filter = put_sources(folder, expression, error) ? NULL : build(folder, error);
    file_remove_folder(folder);
    free(folder);
    return filter;
}
