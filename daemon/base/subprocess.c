#include "base/subprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/signals.h"

#define OUTPUT_FD 3

static void run_child(void (*work)(FILE *out, const void *context), const void *context, int fd)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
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
        while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
            continue;
    }
    close(ends[0]);
    return outcome;
}
