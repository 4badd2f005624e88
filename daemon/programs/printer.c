#include "programs/printer.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/signals.h"
#include "base/subprocess.h"
#include "capture/store/place.h"

#define PATIENCE_S 5
#define LOOK_NS MS
#define GREETING "reading from file -"

int printer_find(struct printer *printer, const struct paths *options, struct error *error)
{
    if (!subprocess_can_find("tcpdump"))
        return fail(error, "tcpdump is not on the PATH, and --print, -X and the other printing "
                           "options need it; install it, as with apt install tcpdump");
    paths_append(&printer->command, "tcpdump");
    paths_append(&printer->command, "-r");
    paths_append(&printer->command, "-");
    for (size_t i = 0; i < options->count; i++)
        paths_append(&printer->command, options->items[i]);
    return 0;
}

int printer_open(struct printer *printer, struct error *error)
{
    int ends[2];
    if (!printer->command.count)
        return 0;
    if (pipe2(ends, O_CLOEXEC))
        return fail_errno(error, "cannot make a pipe");
    printer->packets_fd = ends[0];
    printer->output_fd = place_swap_stdout(ends[1]);
    return 0;
}

int printer_start(struct printer *printer, struct error *error)
{
    int ends[2];
    if (!printer->command.count)
        return 0;
    close(place_swap_stdout(printer->output_fd));
    /* It is read only at the end, so tcpdump must not wait for room. */
    int result = pipe2(ends, O_CLOEXEC | O_NONBLOCK) ? fail_errno(error, "cannot make a pipe") : 0;
    if (result == 0) {
        int refusal = subprocess_start(
            printer->command.items, (int[]){printer->packets_fd, printer->output_fd, ends[1], -1},
            &printer->pid);
        close(ends[1]);
        printer->complaint_fd = ends[0];
        if (refusal) {
            close(ends[0]);
            result = fail(error, "cannot run tcpdump: %s", strerror(refusal));
        }
    }
    close(printer->packets_fd);
    return result;
}

static void relay_complaints(int fd)
{
    FILE *complaints = must(fdopen(fd, "r"));
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, complaints) > 0;)
        if (strncmp(line, GREETING, strlen(GREETING)) != 0)
            log_quote(line);
    free(line);
    fclose(complaints);
}

/* A reader such as less may take any time, until a signal asks for the end. */
static bool await_end(pid_t pid, int *status)
{
    for (uint64_t deadline_ns = UINT64_MAX; !waitpid(pid, status, WNOHANG); clock_sleep(LOOK_NS)) {
        if (signals_stop_requested())
            deadline_ns = MIN(deadline_ns, clock_now() + PATIENCE_S * SECOND);
        if (clock_now() > deadline_ns) {
            kill(pid, SIGKILL);
            waitpid(pid, status, 0);
            return false;
        }
    }
    return true;
}

int printer_finish(struct printer *printer, struct error *error)
{
    if (!printer->pid)
        return 0;
    int status = 0;
    bool ended = await_end(printer->pid, &status);
    printer->pid = 0;
    relay_complaints(printer->complaint_fd);
    if (!ended)
        return fail(error, "gave up waiting for tcpdump to print the last packets");
    if (WIFSIGNALED(status))
        return fail(error, "tcpdump did not print every packet: %s", strsignal(WTERMSIG(status)));
    return WEXITSTATUS(status) ? fail(error, "tcpdump did not print every packet: exit status %d",
                                      WEXITSTATUS(status))
                               : 0;
}

void printer_clear(struct printer *printer)
{
    paths_clear(&printer->command);
}
