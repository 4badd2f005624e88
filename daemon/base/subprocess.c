#include "base/subprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/credentials.h"
#include "base/signals.h"

#define OUTPUT_FD 3

static void run_child(void (*work)(FILE *out, const void *context), const void *context, int fd)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigset_t alarms;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    signal(SIGALRM, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &alarms, NULL);
    /* It must keep none of the parent's sockets open. */
    dup2(fd, OUTPUT_FD);
    closefrom(OUTPUT_FD + 1);
    struct bytes output;
    FILE *out = must(open_memstream(&output.data, &output.size));
    work(out, context);
    fclose(out);
    fd_write_bytes(OUTPUT_FD, output);
    _exit(0);
}

enum subprocess_end subprocess_run(void (*work)(FILE *out, const void *context),
                                   const void *context, uint64_t limit_ns, struct bytes *output,
                                   struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC)) {
        fail_errno(error, "cannot make a pipe");
        return SUBPROCESS_FAILED;
    }
    pid_t child = fork();
    if (child == 0)
        run_child(work, context, ends[1]);
    enum subprocess_end outcome = SUBPROCESS_FAILED;
    if (child < 0)
        fail_errno(error, "cannot start a process");
    close(ends[1]);
    if (child > 0) {
        int ready = signals_wait_readable(ends[0], clock_now() + limit_ns, error);
        if (ready == 0)
            outcome = SUBPROCESS_TOO_SLOW;
        if (ready > 0)
            outcome = fd_read_bytes(ends[0], output) ? SUBPROCESS_DONE : SUBPROCESS_DIED;
        kill(child, SIGKILL);
        int status = 0;
        while (waitpid(child, &status, 0) < 0 && errno == EINTR)
            continue;
        if (outcome == SUBPROCESS_DIED && WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
            outcome = SUBPROCESS_TOO_SLOW;
    }
    close(ends[0]);
    return outcome;
}

bool subprocess_can_find(const char *program)
{
    const char *search = strchr(program, '/') ? "." : getenv("PATH");
    char *folders = text_copy(search ? search : "/bin:/usr/bin");
    bool found = false;
    for (char *rest = folders, *folder; !found && (folder = strsep(&rest, ":"));) {
        char *path = file_join(*folder ? folder : ".", program);
        found = access(path, X_OK) == 0;
        free(path);
    }
    free(folders);
    return found;
}

int subprocess_start(char *const words[], const int fds[4], pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (fds[STDIN_FILENO] < 0)
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    for (int i = 0; i < 4; i++)
        if (fds[i] >= 0)
            posix_spawn_file_actions_adddup2(&actions, fds[i], i);
    posix_spawn_file_actions_addclosefrom_np(&actions, fds[3] < 0 ? 3 : 4);
    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    /* Or a terminal with tostop would halt it at its first line. */
    if (isatty(fds[STDOUT_FILENO]))
        sigaddset(&signals, SIGTTOU);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGXFSZ);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETSIGDEF);
    /* For this thread only. The program has no need of the right to capture. */
    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0);
    struct paths environment = credentials_environment();
    int result = posix_spawnp(pid, words[0], &actions, &attributes, words,
                              environment.count ? environment.items : (char *[]){NULL});
    paths_clear(&environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return result;
}
