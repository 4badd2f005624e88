#include "worker/worker.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/log.h"
#include "worker/serve.h"

static struct {
    bool compiling;
    bool is_inside;
    struct shared arena;
    struct shared doorbell;
    struct load load;
} worker;

static int compile(const struct request *request, const struct program *program,
                   struct bytes *image, struct error *error)
{
    if (!worker.compiling &&
        sandbox_enter(backend.confinement == CONFINE_ANY_DRIVER ? CONFINE_DRIVERS_COMPILER
                                                                : CONFINE_COMPILER,
                      NULL, error))
        return -1;
    worker.compiling = true;
    return backend.compile(program, request, image, error);
}

static int open_device(const struct request *request, const int fds[], struct reply *reply)
{
    struct error *error = &reply->error;
    if (backend.prepare)
        backend.prepare();
    if ((!worker.is_inside && sandbox_enter(backend.confinement, request->folder, error)) ||
        shared_attach(&worker.arena, request->memories[0], fds[0], SHARED_READ_ONLY, error) ||
        shared_attach(&worker.doorbell, request->memories[1], fds[1], SHARED_WRITABLE, error) ||
        backend.open(&worker.arena, request, &reply->capacity, error))
        return -1;
    return 0;
}

static int add_list(const struct request *request, const int fds[], struct error *error)
{
    struct loaded_list *list = &worker.load.lists[worker.load.list_count++];
    list->kind = request->list_kind;
    list->rules = request->list_rules;
    return shared_attach(&list->table, request->memories[0], fds[0], SHARED_READ_ONLY, error);
}

/* Takes over the program, which its images follow. */
static int load(const struct request *request, const int fds[], struct program *program,
                struct error *error)
{
    struct shared *worker_ring = &worker.load.worker_ring;
    struct bytes *images = worker.load.images;
    struct engine engine;
    char *at = (char *)program + program->size_bytes;
    for (unsigned i = 0; i < program->pass_count; at += images[i++].size)
        images[i] = (struct bytes){at, request->image_bytes[i]};
    worker.load.program = program;
    tunnel_ports_use(&program->tunnel_ports);
    if (shared_attach(worker_ring, request->memories[0], fds[0], SHARED_WRITABLE, error) ||
        backend.load(&worker.load, &engine, error))
        return -1;
    bool in_turn = false;
    for (unsigned i = 0; i < program->pass_count; i++)
        in_turn |= program->passes[i].serial;
    return serve_start(&engine, in_turn, worker_ring->data, worker.doorbell.data, request->spin,
                       error);
}

static int unload(struct error *error)
{
    serve_stop();
    if (backend.unload(error))
        return -1;
    while (worker.load.list_count)
        shared_release(&worker.load.lists[--worker.load.list_count].table);
    shared_release(&worker.load.worker_ring);
    free(worker.load.program);
    return 0;
}

static int move_buffer(const struct request *request, const int fds[], struct error *error)
{
    struct shared content = {0};
    bool fetches = request->kind == REQUEST_FETCH;
    if (request->memory_count && shared_attach(&content, request->memories[0], fds[0],
                                               fetches ? SHARED_WRITABLE : SHARED_READ_ONLY, error))
        return -1;
    serve_take_from_daemon();
    int result = backend.move(
        &(struct move){request->pass - 1, request->buffer,
                       worker.load.program->passes[request->pass].buffer_bytes[request->buffer],
                       content.data, fetches},
        error);
    serve_hand_to_daemon();
    shared_release(&content);
    return result;
}

static void prepare_process(void)
{
    /* If the daemon died before this call, the first read of the socket finds that out. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* The daemon decides when to stop, even if a service manager signals all its processes. */
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    /* The worker's process group is never a terminal's foreground one. */
    signal(SIGTTOU, SIG_IGN);
    /* A filter's crash is the daemon's to report, in a build with sanitizers too. */
    signal(SIGSEGV, SIG_DFL);
    signal(SIGBUS, SIG_DFL);
    signal(SIGFPE, SIG_DFL);
    /* A core file would hold the whole arena, and take as long to write. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    /* Only the receive threads may go before others. */
    setrlimit(RLIMIT_NICE, &(struct rlimit){0, 0});
    /* If memory runs out, a worker can be replaced and the daemon cannot. */
    file_write("/proc/self/oom_score_adj", "500", 3, &(struct error){0});
    setvbuf(stdout, NULL, _IOLBF, 0);
}

static bool answer(const struct request *request, const int fds[], struct bytes bytes)
{
    struct reply reply = {0};
    struct bytes image = {0};
    struct program *program = (struct program *)bytes.data;
    if (request->kind == REQUEST_COMPILE)
        reply.result = compile(request, program, &image, &reply.error);
    else if (request->kind == REQUEST_OPEN)
        reply.result = open_device(request, fds, &reply);
    else if (request->kind == REQUEST_LIST)
        reply.result = add_list(request, fds, &reply.error);
    else if (request->kind == REQUEST_LOAD)
        reply.result = load(request, fds, program, &reply.error);
    else if (request->kind == REQUEST_UNLOAD)
        reply.result = unload(&reply.error);
    else
        reply.result = move_buffer(request, fds, &reply.error);
    if (request->kind != REQUEST_LOAD)
        free(program);
    bool sent = reply_send(&reply, image);
    free(image.data);
    return sent;
}

static void answer_all(void)
{
    struct request request;
    int fds[REQUEST_MEMORIES];
    struct bytes bytes;
    while (request_receive(&request, fds, &bytes) && answer(&request, fds, bytes))
        continue;
}

void *worker_run_inside(void *unused)
{
    worker.is_inside = true;
    (void)unused;
    answer_all();
    return NULL;
}

int worker_run(void)
{
    if (fcntl(WORKER_SOCKET_FD, F_SETFD, FD_CLOEXEC)) {
        log_error("gpucap starts this program itself; it is of no use alone");
        return STATUS_USAGE;
    }
    prepare_process();
    answer_all();
    return STATUS_OK;
}
