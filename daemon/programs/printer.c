#include "programs/printer.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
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
    paths_append(&printer->command, printer->reads_list ? "-V" : "-r");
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
            printer->was_killed = kill(-printer->pid, SIGKILL) == 0;
        clock_sleep(LOOK_NS);
    }
    close(printer->packets_fd);
    return NULL;
}

/* Leaves out what tcpdump says only because of how it gets the packets. */
static void *relay_complaints(void *argument)
{
    struct printer *printer = argument;
    char *line = NULL;
    bool skips_names = printer->is_live;
    for (size_t size = 0; getline(&line, &size, printer->complaints) > 0;) {
        bool is_of_names = strstr(line, "interface names might be incorrect");
        bool is_of_files = strstr(line, "reading from file -") || strstr(line, "a length of 0 <");
        if (is_of_files || (is_of_names && skips_names))
            continue;
        log_quote(line);
        skips_names |= is_of_names;
        printer->has_complained |= !is_of_names;
    }
    free(line);
    return NULL;
}

/* It passes on what has been said, but does not wait for a process that tcpdump left behind. */
static void end_relay(struct printer *printer)
{
    if (!printer->complaints)
        return;
    shutdown(fileno_unlocked(printer->complaints), SHUT_RD);
    thread_join(&printer->relay);
    fclose(printer->complaints);
}

static int start_with_relay(struct printer *printer, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return fail_errno(error, "cannot make a socket");
    printer->complaints = must(fdopen(ends[0], "r"));
    int result = thread_start(&printer->relay, "complaints", relay_complaints, printer, error);
    int fds[] = {printer->packets_fd, printer->output_fd, ends[1], -1};
    int refusal = result ? 0 : subprocess_start(printer->command.items, fds, &printer->pid);
    close(ends[1]);
    return refusal ? fail(error, "cannot run tcpdump: %s", strerror(refusal)) : result;
}

int printer_start(struct printer *printer, struct error *error)
{
    if (!printer->command.count)
        return 0;
    close(place_swap_stdout(printer->output_fd));
    if (start_with_relay(printer, error) == 0 &&
        thread_start(&printer->watcher, "printer", watch, printer, error) == 0)
        return 0;
    if (printer->pid)
        kill(-printer->pid, SIGKILL);
    printer->pid = 0;
    end_relay(printer);
    close(printer->packets_fd);
    return -1;
}

bool printer_finish(struct printer *printer)
{
    if (!printer->pid)
        return true;
    printer->is_awaited = true;
    thread_join(&printer->watcher);
    end_relay(printer);
    if (printer->was_killed)
        log_error("stopped tcpdump before it had printed every packet");
    else if (WIFSIGNALED(printer->status))
        log_error("tcpdump did not print every packet: %s", strsignal(WTERMSIG(printer->status)));
    else if (printer->status && !printer->has_complained)
        log_error("tcpdump did not print every packet: exit status %d",
                  WEXITSTATUS(printer->status));
    return printer->status == 0;
}

void printer_clear(struct printer *printer)
{
    paths_clear(&printer->command);
}
