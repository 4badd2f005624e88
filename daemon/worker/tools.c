#include "worker/tools.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"

int tool_put_file(const char *folder, const char *name, const char *text, struct error *error)
{
    char *path = text_format("%s/%s", folder, name);
    for (char *slash = path + strlen(folder); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    int result = file_write(path, text, strlen(text), error);
    free(path);
    return result;
}

int tool_run(const char *const arguments[], char *output, size_t output_size, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return fail_errno(error, "cannot make a pipe");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    pid_t child;
    int refusal = posix_spawnp(&child, arguments[0], &actions, NULL, (char **)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);

    FILE *printed = must(fdopen(ends[0], "r"));
    output[fread(output, 1, output_size - 1, printed)] = '\0';
    while (fgetc(printed) != EOF)
        continue;
    fclose(printed);
    if (refusal)
        return fail(error, "cannot run \"%s\": %s", arguments[0], strerror(refusal));
    int status;
    return waitpid(child, &status, 0) < 0 ? fail_errno(error, "lost %s", arguments[0]) : status;
}
