#include "worker/cpu/compile.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "worker/tools.h"

#define IMAGE_MAX_BYTES (256 * MIB)

/* Filters pun types freely, and a fused multiply-add would round unlike other back ends. */
static const char usual_words[] =
    "cc -std=gnu11 -march=native -pipe -shared -fPIC -fvisibility=hidden "
    "-fno-strict-aliasing -fwrapv -ffp-contract=off -fgnu89-inline "
    "-nostartfiles -Wl,-z,defs -D_OPEN_NET_CPU_";

static const char *const debugging_words[] = {
    [DEBUGGING_OFF] = "-O2",
    [DEBUGGING_ON] = "-O0 -g3",
    [DEBUGGING_SANITIZE] =
        "-O0 -g3 -DGPUCAP_SANITIZE -fsanitize=kernel-address -fno-builtin -Wl,-Bsymbolic "
        "--param=asan-instrumentation-with-call-threshold=0 --param=asan-stack=0 "
        "--param=asan-globals=0 -Wl,--wrap=memcpy,--wrap=memset,--wrap=memcmp",
};

/* Warnings are left to the real compile, and a file's other functions are left out. A GPU's
 * built-in functions stay undefined. */
static const char probe_words[] =
    "-O2 -w -fwhole-program -Wl,-z,undefs -Wno-implicit-function-declaration "
    "--param=sccvn-max-alias-queries-per-access=1000000";

static void add_words(struct paths *command, const char *words)
{
    char *copy = text_copy(words);
    for (char *rest = copy, *word; (word = strsep(&rest, " "));)
        paths_append(command, word);
    free(copy);
}

static int compile_in(const char *folder, const struct program *program, const struct pass *pass,
                      struct bytes *image, struct error *error)
{
    struct paths command = {0};
    char *places[] = {text_format("-I%s", folder),
                      backend_include_option(program, pass),
                      text_format("-fdebug-prefix-map=%s=" CPU_HEADER_FOLDER, folder),
                      text_format("%s/pass.c", folder),
                      text_copy("-lm"),
                      text_copy("-o"),
                      text_format("%s/pass.so", folder)};
    add_words(&command, usual_words);
    if (program->probed == BACKEND_CUDA || program->probed == BACKEND_OPENCL)
        add_words(&command, program->probed == BACKEND_CUDA ? "-DGPUCAP_PROBE_AS_CUDA"
                                                            : "-DGPUCAP_PROBE_AS_OPEN_CL");
    add_words(
        &command,
        program->probed
            ? probe_words
            : debugging_words[pass->kind == PASS_KERNEL ? program->debugging : DEBUGGING_OFF]);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        paths_append(&command, places[i]);
        free(places[i]);
    }
    char log[sizeof error->detail];
    int result = tool_run((const char *const *)command.items, log, sizeof log, error);
    if (result < 0) {
        fail(error, "the CPU back end needs a C compiler: %s; install gcc", error->text);
    } else if (result > 0) {
        result = backend_refuse(program, pass, log, error);
    } else {
        log_quote(log);
        result = file_read(command.items[command.count - 1], IMAGE_MAX_BYTES, image, error);
    }
    paths_clear(&command);
    return result;
}

int cpu_compile(const struct program *program, const struct request *request, struct bytes *image,
                struct error *error)
{
    const struct pass *pass = &program->passes[request->pass];
    const char *folder = request->folder;
    char *source = backend_source(program, pass, "worker/cpu/device");
    int result = tool_put_file(folder, "pass.c", source, error);
    for (const struct device_header *header = device_headers; header->name && !result; header++)
        result = tool_put_file(folder, header->name, header->text, error);
    free(source);
    /* So that the compiler's own files go with the folder, even if it is killed. */
    setenv("TMPDIR", folder, 1);
    return result ? -1 : compile_in(folder, program, pass, image, error);
}
