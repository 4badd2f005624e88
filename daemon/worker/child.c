#include "worker/child.h"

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

void *(*child_inside)(void *unused);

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

int child_start(struct child *child, enum backend backend, struct error *error)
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
        *child = (struct child){.pid = pid, .socket = ends[0], .backend = backend};
    else if (refusal == ENOENT && backend != BACKEND_CPU)
        fail(error, "gpucap was built without %s", backend == BACKEND_CUDA ? "CUDA" : "OpenCL");
    else
        fail(error, "cannot start %s: %s", path, strerror(refusal));
    if (refusal)
        close(ends[0]);
    free(path);
    return refusal ? -1 : 0;
}

static int kill_and_reap(struct child *child)
{
    int status = 0;
    if (!child->is_inside)
        kill(-child->pid, SIGKILL);
    while (!child->is_inside && waitpid(child->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    close(child->socket);
    if (child->folder)
        file_remove_folder(child->folder);
    free(child->folder);
    child->folder = NULL;
    child->pid = 0;
    return status;
}

void child_kill(struct child *child)
{
    if (child->pid)
        kill_and_reap(child);
}

/* The socket closes before the exit status is settled, and a kill then could replace it. */
static int explain_exit(struct child *child, struct error *error)
{
    siginfo_t ending = {0};
    for (uint64_t start_ns = clock_now(); clock_now() - start_ns < EXIT_PATIENCE_NS;
         clock_sleep(MS))
        if (waitid(P_PID, (id_t)child->pid, &ending, WEXITED | WNOHANG | WNOWAIT) || ending.si_pid)
            break;
    int status = kill_and_reap(child);
    child->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (child->signal == SIGKILL)
        return fail(error, "the filter worker was killed");
    if (child->signal)
        return fail(error, "the filter worker crashed: %s", strsignal(child->signal));
    if (WEXITSTATUS(status) == STATUS_NO_LIBRARY)
        return fail(error, "the filter worker lacks a shared library");
    return fail(error, "the filter worker exited with status %d", WEXITSTATUS(status));
}

static int await_reply(const struct child *child, struct error *error)
{
    for (uint64_t start_ns = clock_now(); clock_now() - start_ns < REPLY_TIME_LIMIT_NS;) {
        siginfo_t change = {0};
        int ready = signals_wait_readable(child->socket, clock_now() + LOOK_NS, error);
        if (ready)
            return ready < 0 ? -1 : 0;
        if (waitid(P_PID, (id_t)child->pid, &change, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
            change.si_pid)
            return fail(error, "the filter worker has been stopped");
    }
    return fail(error, "the filter worker gave no answer in two minutes");
}

static int read_reply(struct child *child, bool opening, struct bytes *answer, struct error *error)
{
    struct reply reply;
    struct bytes bytes;
    if (await_reply(child, error))
        return -1;
    if (!fd_read_all(child->socket, &reply, sizeof reply) || !fd_read_bytes(child->socket, &bytes))
        return explain_exit(child, error);
    if (reply.result == 0 && answer)
        *answer = bytes;
    else
        free(bytes.data);
    if (reply.result == 0 && opening)
        child->capacity = reply.capacity;
    if (reply.result == 0)
        return 0;
    reply.error.text[sizeof reply.error.text - 1] = '\0';
    reply.error.detail[sizeof reply.error.detail - 1] = '\0';
    *error = reply.error;
    error->status = reply.error.status == STATUS_USAGE ? STATUS_USAGE : STATUS_FAILURE;
    return -1;
}

int child_ask(struct child *child, struct request *request, const struct shared *const memories[],
              struct bytes bytes, struct bytes *answer, struct error *error)
{
    request_send(child->socket, request, memories, bytes);
    return read_reply(child, request->kind == REQUEST_OPEN, answer, error);
}

int child_provide_folder(struct child *child, struct request *request, struct error *error)
{
    if (!child->folder && !(child->folder = file_make_folder(error)))
        return -1;
    char *whole = realpath(child->folder, NULL);
    TEXT_SET(request->folder, whole ? whole : child->folder);
    free(whole);
    return 0;
}

/* A worker keeps its state in its files, so a process can hold only one. */
static int start_inside(struct child *child, struct error *error)
{
    static struct thread thread;
    int ends[2];
    if (thread.running || !child_inside)
        return fail_usage(error, "a filter that is being debugged cannot be loaded again, as a new "
                                 "link type would need");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return fail_errno(error, "cannot make a socket for the filter worker");
    *child = (struct child){getpid(), ends[0], BACKEND_CPU, .is_inside = true};
    worker_socket = ends[1];
    if (thread_start(&thread, "worker", child_inside, NULL, error))
        return -1;
    return pthread_detach(thread.id);
}

int child_open(struct child *child, enum backend backend, const struct settings *settings,
               const struct shared *arena, const struct shared *doorbell, struct error *error)
{
    struct request request = {.kind = REQUEST_OPEN,
                              .memory_count = 2,
                              .one_thread = settings->debugging,
                              .in_place = settings->block_by_block};
    TEXT_SET(request.device, settings->opencl_device ? settings->opencl_device : "");
    if ((settings->debugging ? start_inside(child, error) : child_start(child, backend, error)) ||
        (backend == BACKEND_OPENCL && child_provide_folder(child, &request, error)) ||
        child_ask(child, &request, (const struct shared *[]){arena, doorbell}, (struct bytes){0},
                  NULL, error)) {
        child_kill(child);
        return -1;
    }
    return 0;
}

bool child_has_failed(const struct child *child)
{
    return child->pid && poll(&(struct pollfd){.fd = child->socket, .events = POLLIN}, 1, 0) > 0;
}

void child_explain(struct child *child, struct error *error)
{
    if (!child->pid)
        fail(error, "the filter worker is gone");
    else if (read_reply(child, false, NULL, error) == 0)
        fail(error, "the filter worker spoke out of turn");
    error->status = STATUS_FAILURE;
    child_kill(child);
}
