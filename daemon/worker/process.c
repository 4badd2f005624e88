#include "worker/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/signals.h"
#include "base/thread.h"

#define REPLY_TIME_LIMIT_NS (120 * SECOND)
#define LOOK_NS (250 * MS)
#define STALL_LIMIT_S 10
#define EXIT_PATIENCE_NS SECOND
#define STATUS_NO_LIBRARY 127

void *(*worker_process_inside)(void *unused);

/* Returns an errno value. The worker inherits nothing but its socket and standard error. */
static int spawn(pid_t *pid, char *path, int socket)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, WORKER_SOCKET_FD);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, WORKER_SOCKET_FD + 1);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    int result = posix_spawn(pid, path, &actions, &attributes, (char *[]){path, NULL}, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return result;
}

/* A program is in PREFIX/bin, or in PREFIX/libexec/gpucap with the workers. */
static char *find_worker(enum backend backend)
{
    char *folder = file_program_folder();
    bool beside = strcmp(basename(folder), "gpucap") == 0;
    char *path = text_format("%s/%sgpucap-worker-%s", folder, beside ? "" : "../libexec/gpucap/",
                             backend_names[backend]);
    free(folder);
    return path;
}

int worker_process_start(struct worker_process *process, enum backend backend, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return fail_errno(error, "cannot make a socket for the filter worker");
    /* A filter can write to the socket, or stop the worker. Neither may hold the daemon for long.
     */
    struct timeval patience = {.tv_sec = STALL_LIMIT_S};
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    char *path = find_worker(backend);
    pid_t pid;
    int refusal = spawn(&pid, path, ends[1]);
    close(ends[1]);
    if (refusal == 0)
        *process = (struct worker_process){.pid = pid, .socket = ends[0], .backend = backend};
    else if (refusal == ENOENT && backend != BACKEND_CPU)
        fail(error, "gpucap was built without %s", backend == BACKEND_CUDA ? "CUDA" : "OpenCL");
    else
        fail(error, "cannot start %s: %s", path, strerror(refusal));
    if (refusal)
        close(ends[0]);
    free(path);
    return refusal ? -1 : 0;
}

static int kill_and_reap(struct worker_process *process)
{
    int status = 0;
    if (!process->is_inside)
        kill(-process->pid, SIGKILL);
    while (!process->is_inside && waitpid(process->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    close(process->socket);
    if (process->folder)
        file_remove_folder(process->folder);
    free(process->folder);
    process->folder = NULL;
    process->pid = 0;
    return status;
}

void worker_process_kill(struct worker_process *process)
{
    if (process->pid)
        kill_and_reap(process);
}

/* The socket closes before the exit status is settled, and a kill then could replace it. */
static int explain_exit(struct worker_process *process, struct error *error)
{
    siginfo_t ending = {0};
    for (uint64_t start_ns = clock_now(); clock_now() - start_ns < EXIT_PATIENCE_NS;
         clock_sleep(MS))
        if (waitid(P_PID, (id_t)process->pid, &ending, WEXITED | WNOHANG | WNOWAIT) ||
            ending.si_pid)
            break;
    int status = kill_and_reap(process);
    process->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (process->signal == SIGKILL)
        return fail(error, "the filter worker was killed");
    if (process->signal)
        return fail(error, "the filter worker crashed: %s", strsignal(process->signal));
    if (WEXITSTATUS(status) == STATUS_NO_LIBRARY)
        return fail(error, "the filter worker lacks a shared library");
    return fail(error, "the filter worker exited with status %d", WEXITSTATUS(status));
}

static int await_reply(const struct worker_process *process, struct error *error)
{
    for (uint64_t start_ns = clock_now(); clock_now() - start_ns < REPLY_TIME_LIMIT_NS;) {
        siginfo_t change = {0};
        int ready = signals_wait_readable(process->socket, clock_now() + LOOK_NS, error);
        if (ready)
            return ready < 0 ? -1 : 0;
        if (waitid(P_PID, (id_t)process->pid, &change, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
            change.si_pid)
            return fail(error, "the filter worker has been stopped");
    }
    return fail(error, "the filter worker gave no answer in two minutes");
}

static int read_reply(struct worker_process *process, bool is_opening, struct bytes *answer,
                      struct error *error)
{
    struct reply reply;
    struct bytes bytes;
    if (await_reply(process, error))
        return -1;
    if (!fd_read_all(process->socket, &reply, sizeof reply) ||
        !fd_read_bytes(process->socket, &bytes))
        return explain_exit(process, error);
    if (reply.result == 0 && answer)
        *answer = bytes;
    else
        free(bytes.data);
    if (reply.result == 0 && is_opening)
        process->capacity = reply.capacity;
    if (reply.result == 0)
        return 0;
    reply.error.text[sizeof reply.error.text - 1] = '\0';
    reply.error.detail[sizeof reply.error.detail - 1] = '\0';
    *error = reply.error;
    error->status = reply.error.status == STATUS_USAGE ? STATUS_USAGE : STATUS_FAILURE;
    return -1;
}

int worker_process_ask(struct worker_process *process, struct request *request,
                       const struct shared *const memories[], struct bytes bytes,
                       struct bytes *answer, struct error *error)
{
    request_send(process->socket, request, memories, bytes);
    return read_reply(process, request->kind == REQUEST_OPEN, answer, error);
}

int worker_process_provide_folder(struct worker_process *process, struct request *request,
                                  struct error *error)
{
    if (!process->folder && !(process->folder = file_make_folder(error)))
        return -1;
    char *whole = realpath(process->folder, NULL);
    TEXT_SET(request->folder, whole ? whole : process->folder);
    free(whole);
    return 0;
}

/* A worker keeps its state in its files, so a process can hold only one. */
static int start_inside(struct worker_process *process, struct error *error)
{
    static struct thread thread;
    int ends[2];
    if (thread.running || !worker_process_inside)
        return fail_usage(error, "a filter that is being debugged cannot be loaded again, as a new "
                                 "link type would need");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return fail_errno(error, "cannot make a socket for the filter worker");
    *process = (struct worker_process){getpid(), ends[0], BACKEND_CPU, .is_inside = true};
    worker_socket = ends[1];
    if (thread_start(&thread, "worker", worker_process_inside, NULL, error))
        return -1;
    return pthread_detach(thread.id);
}

int worker_process_open(struct worker_process *process, enum backend backend,
                        const struct settings *settings, const struct shared *arena,
                        const struct shared *doorbell, struct error *error)
{
    struct request request = {
        .kind = REQUEST_OPEN, .memory_count = 2, .one_thread = settings->debugging};
    TEXT_SET(request.device, settings->opencl_device ? settings->opencl_device : "");
    if ((settings->debugging ? start_inside(process, error)
                             : worker_process_start(process, backend, error)) ||
        (backend == BACKEND_OPENCL && worker_process_provide_folder(process, &request, error)) ||
        worker_process_ask(process, &request, (const struct shared *[]){arena, doorbell},
                           (struct bytes){0}, NULL, error)) {
        worker_process_kill(process);
        return -1;
    }
    return 0;
}

bool worker_process_has_failed(const struct worker_process *process)
{
    return process->pid &&
           poll(&(struct pollfd){.fd = process->socket, .events = POLLIN}, 1, 0) > 0;
}

void worker_process_explain(struct worker_process *process, struct error *error)
{
    if (!process->pid)
        fail(error, "the filter worker is gone");
    else if (read_reply(process, false, NULL, error) == 0)
        fail(error, "the filter worker spoke out of turn");
    error->status = STATUS_FAILURE;
    worker_process_kill(process);
}
