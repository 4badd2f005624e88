#include "programs/printer.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/signals.h"
#include "base/subprocess.h"
#include "capture/store/place.h"

/* After a signal. Whoever presses Ctrl-C at a flood of lines wants no more of them. */
#define PATIENCE_NS (6 * SECOND)
#define TERMINAL_PATIENCE_NS SECOND
#define LOOK_NS (5 * MS)

int printer_find(struct printer *printer, const struct paths *options, struct error *error)
{
    if (!subprocess_can_find("tcpdump"))
        return fail(error, "tcpdump is not on the PATH, and --print, -X and the other printing "
                           "options need it; install it, as with apt install tcpdump");
    paths_append(&printer->command, "tcpdump");
    paths_append(&printer->command, "-r");
    paths_append(&printer->command, "-");
    /* Or it would hold lines back, and not notice that its last ones cannot be written. */
    paths_append(&printer->command, "-l");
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

/* A reader such as less may take any time, until a signal asks for the end. */
static void *watch(void *argument)
{
    struct printer *printer = argument;
    uint64_t patience_ns = isatty(printer->output_fd) ? TERMINAL_PATIENCE_NS : PATIENCE_NS;
    uint64_t deadline_ns = UINT64_MAX;
    while (!waitpid(printer->pid, &printer->status, WNOHANG)) {
        int unread = 0;
        ioctl(printer->packets_fd, FIONREAD, &unread);
        bool is_behind = signals_stop_requested() && (unread || printer->is_awaited);
        deadline_ns = is_behind ? MIN(deadline_ns, clock_now() + patience_ns) : UINT64_MAX;
        if (clock_now() > deadline_ns)
            printer->was_killed = kill(printer->pid, SIGKILL) == 0;
        clock_sleep(LOOK_NS);
    }
    close(printer->packets_fd);
    return NULL;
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
    if (result == 0 &&
        (result = thread_start(&printer->watcher, "printer", watch, printer, error))) {
        kill(printer->pid, SIGKILL);
        printer->pid = 0;
    }
    if (result)
        close(printer->packets_fd);
    return result;
}

/* Leaves out what tcpdump says only because it reads a file. Returns whether there was any other.
 */
static bool relay_complaints(const struct printer *printer)
{
    FILE *complaints = must(fdopen(printer->complaint_fd, "r"));
    char *line = NULL;
    bool has_failure = false;
    for (size_t size = 0; getline(&line, &size, complaints) > 0;) {
        bool is_of_names = strstr(line, "interface names might be incorrect");
        if (strstr(line, "reading from file -") || (is_of_names && printer->is_live))
            continue;
        log_quote(line);
        has_failure |= !is_of_names;
    }
    free(line);
    fclose(complaints);
    return has_failure;
}

bool printer_finish(struct printer *printer)
{
    if (!printer->pid)
        return true;
    printer->is_awaited = true;
    thread_join(&printer->watcher);
    bool has_complained = relay_complaints(printer);
    if (printer->was_killed)
        log_error("stopped tcpdump before it had printed every packet");
    else if (WIFSIGNALED(printer->status))
        log_error("tcpdump did not print every packet: %s", strsignal(WTERMSIG(printer->status)));
    else if (printer->status && !has_complained)
        log_error("tcpdump did not print every packet: exit status %d",
                  WEXITSTATUS(printer->status));
    return printer->status == 0;
}

void printer_clear(struct printer *printer)
{
    paths_clear(&printer->command);
}
