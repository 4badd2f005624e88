#include "worker/backend.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *const standard_headers[] = {"stdint.h", "stddef.h", "stdbool.h", "stdio.h", "string.h",
                                        "math.h",   "stdlib.h", "limits.h",  NULL};

char *backend_source(const struct program *program, const struct pass *pass, const char *entries)
{
    struct bytes text;
    FILE *out = must(open_memstream(&text.data, &text.size));
    const char *source = pass_source(program, pass);
    tunnel_ports_define(&program->tunnel_ports, out);
    if (pass->kind == PASS_LISTS)
        fprintf(out, "%s#include <%s/lists.h>\n", source, entries);
    else
        fprintf(out, "#include <%s/%s.h>\n%s", entries,
                pass->kind == PASS_MATCH ? "match"
                : program->probed        ? "probe"
                                         : "kernel",
                source);
    fclose(out);
    return text.data;
}

char *backend_include_option(const struct program *program, const struct pass *pass)
{
    char *folder = file_folder_of(pass->kind == PASS_KERNEL ? pass_path(program, pass) : "/");
    /* Compilers give a meaning to a folder that starts with "-" or "=". */
    char *option = text_format("-I%s%s", *folder == '/' ? "" : "./", folder);
    free(folder);
    return option;
}

int backend_refuse(const struct program *program, const struct pass *pass, const char *log,
                   struct error *error)
{
    const char *source = pass_source(program, pass);
    bool unchosen = strstr(source, "OPEN_NET_FUNCTION_DECLARE") &&
                    strstr(source, "GPUCAP_ENTRY(Filter)") &&
                    !strstr(source, "OPEN_NET_KERNEL_DECLARE");
    if (pass->kind == PASS_KERNEL && strstr(log, "arguments") && strstr(log, "GPUCAP_ENTRY"))
        fail_usage(error, "the kernel %s does not compile; it is given its block and %u buffers:",
                   pass_path(program, pass), pass->buffer_count);
    else if (pass->kind == PASS_KERNEL)
        fail_usage(error, "the kernel %s does not compile%s:", pass_path(program, pass),
                   unchosen
                       ? "; it has named functions, so pick one with --function or the key function"
                       : "");
    else
        fail(error, "the compiler failed on the code generated for the rules:");
    snprintf(error->detail, sizeof error->detail, "%s", log);
    return -1;
}
