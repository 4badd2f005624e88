#include "service/control.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "block/packet_filter.h"

/* The longest is a tail client's, with up to 32 bytes for each instruction of its filter. */
#define REQUEST_MAX_BYTES (PACKET_FILTER_STEPS * 32 + KIB)
#define BACKLOG_MAX_BYTES (4 * MIB)
#define PATIENCE_NS (5 * SECOND)
#define SOCKET_MODE 0660
#define SOCKET_TYPE (SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK)

struct client {
    int fd;
    bool has_asked;
    bool broken;
    enum audience audience;
    uint64_t moved_ns; /* when it connected, was answered, or last took some of its answer */
    size_t request_size;
    char request[REQUEST_MAX_BYTES];
    struct bytes backlog;
};

struct control {
    int fd;
    struct sockaddr_un address;
    control_handler *handle;
    void *context;
    size_t count;
    struct client *clients[CONTROL_CLIENTS]; /* oldest first */
};

static int clear_the_way(const struct control *control, struct error *error)
{
    const char *path = control->address.sun_path;
    struct stat status;
    if (lstat(path, &status)) {
        char *folder = file_folder_of(path);
        mkdir(folder, 0755);
        free(folder);
        return 0;
    }
    if (!S_ISSOCK(status.st_mode))
        return fail(
            error, "the control socket's path %s is taken by something that is not a socket", path);
    int probe = socket(AF_UNIX, SOCKET_TYPE, 0);
    bool stale =
        connect(probe, (const struct sockaddr *)&control->address, sizeof control->address) &&
        errno == ECONNREFUSED;
    close(probe);
    if (!stale)
        return fail(error, "the control socket %s is in use; is gpucapd running already?", path);
    unlink(path);
    return 0;
}

struct control *control_open(const char *path, control_handler *handle, void *context,
                             struct error *error)
{
    struct control *control = allocate(sizeof *control);
    *control = (struct control){
        socket(AF_UNIX, SOCKET_TYPE, 0), {.sun_family = AF_UNIX}, handle, .context = context};
    TEXT_SET(control->address.sun_path, path);
    if (clear_the_way(control, error) == 0) {
        /* Nobody can connect before listen, by when the mode is set. */
        if (bind(control->fd, (const struct sockaddr *)&control->address,
                 sizeof control->address) == 0 &&
            chmod(path, SOCKET_MODE) == 0 && listen(control->fd, SOMAXCONN) == 0)
            return control;
        fail_errno(error, "cannot make the control socket %s (the key \"control\" names another)",
                   path);
    }
    close(control->fd);
    free(control);
    return NULL;
}

static void remove_client(struct control *control, size_t index)
{
    struct client *client = control->clients[index];
    close(client->fd);
    free(client->backlog.data);
    free(client);
    control->count--;
    memmove(&control->clients[index], &control->clients[index + 1],
            (control->count - index) * sizeof client);
}

void client_send(struct client *client, const char *line)
{
    struct bytes *backlog = &client->backlog;
    size_t size = strlen(line);
    client->broken |= backlog->size + size > BACKLOG_MAX_BYTES;
    if (client->broken)
        return;
    backlog->data = must(realloc(backlog->data, align_up(backlog->size + size, 64 * KIB)));
    memcpy(backlog->data + backlog->size, line, size);
    backlog->size += size;
    client->moved_ns = clock_now();
}

static void write_backlog(struct client *client)
{
    struct bytes *backlog = &client->backlog;
    if (!backlog->size)
        return;
    ssize_t sent = send(client->fd, backlog->data, backlog->size, MSG_NOSIGNAL);
    if (sent < 0) {
        client->broken |= errno != EAGAIN && errno != EINTR;
        return;
    }
    backlog->size -= (size_t)sent;
    memmove(backlog->data, backlog->data + sent, backlog->size);
    client->moved_ns = clock_now();
}

int client_hand_over(struct client *client, const char *line)
{
    client_send(client, line);
    write_backlog(client);
    return client->broken || client->backlog.size ? -1 : fcntl(client->fd, F_DUPFD_CLOEXEC, 3);
}

static void handle_request(struct control *control, struct client *client, control_handler *handle)
{
    json_t *request = json_loadb(client->request, client->request_size, 0, NULL);
    client->audience = handle(control->context, client, request);
    json_decref(request);
}

static void read_request(struct control *control, struct client *client)
{
    ssize_t count = read(client->fd, client->request + client->request_size,
                         sizeof client->request - client->request_size);
    if (count < 0) {
        client->broken = errno != EAGAIN && errno != EINTR;
        return;
    }
    client->request_size += (size_t)count;
    const char *end = memchr(client->request, '\n', client->request_size);
    if (!end && count && client->request_size < sizeof client->request)
        return;
    client->request_size = end ? (size_t)(end - client->request) : client->request_size;
    client->has_asked = true;
    handle_request(control, client, control->handle);
}

static bool is_idle(const struct client *client)
{
    return !client->has_asked || client->audience == AUDIENCE_NONE;
}

/* Returns whether it stays. */
static bool serve_client(struct control *control, struct client *client)
{
    if (!client->has_asked)
        read_request(control, client);
    write_backlog(client);
    struct pollfd hangup = {.fd = client->fd};
    if (client->broken || poll(&hangup, 1, 0) > 0)
        return false;
    bool finished = client->has_asked && !client->backlog.size;
    return !is_idle(client) || (!finished && clock_now() - client->moved_ns < PATIENCE_NS);
}

/* A newcomer always gets in: the oldest idle client makes way, or failing that the oldest. */
static void admit(struct control *control, int fd)
{
    if (control->count == CONTROL_CLIENTS) {
        size_t leaver = 0;
        while (leaver < control->count && !is_idle(control->clients[leaver]))
            leaver++;
        remove_client(control, leaver % control->count);
    }
    struct client *client = control->clients[control->count++] = allocate(sizeof *client);
    client->fd = fd;
    client->moved_ns = clock_now();
}

static void serve_clients(struct control *control, size_t first)
{
    for (size_t i = first; i < control->count;) {
        if (serve_client(control, control->clients[i]))
            i++;
        else
            remove_client(control, i);
    }
}

void control_serve(struct control *control)
{
    if (!control)
        return;
    serve_clients(control, 0);
    int fd;
    for (int left = CONTROL_CLIENTS / 2;
         left && (fd = accept4(control->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0;
         left--) {
        admit(control, fd);
        serve_clients(control, control->count - 1);
    }
}

size_t control_fds(const struct control *control, struct pollfd fds[CONTROL_FDS])
{
    if (!control)
        return 0;
    fds[0] = (struct pollfd){.fd = control->fd, .events = POLLIN};
    for (size_t i = 0; i < control->count; i++) {
        const struct client *client = control->clients[i];
        fds[1 + i] = (struct pollfd){.fd = client->fd,
                                     .events = (client->has_asked ? 0 : POLLIN) |
                                               (client->backlog.size ? POLLOUT : 0)};
    }
    return 1 + control->count;
}

void control_tell(struct control *control, enum audience audience, const char *line,
                  enum audience then)
{
    for (size_t i = 0; control && i < control->count; i++) {
        struct client *client = control->clients[i];
        if (!client->has_asked || client->audience != audience)
            continue;
        if (line)
            client_send(client, line);
        client->audience = then;
    }
}

void control_resume(struct control *control, enum audience audience, control_handler *handle)
{
    for (size_t i = 0; control && i < control->count; i++)
        if (control->clients[i]->has_asked && control->clients[i]->audience == audience)
            handle_request(control, control->clients[i], handle);
}

void control_close(struct control *control)
{
    if (!control)
        return;
    while (control->count) {
        write_backlog(control->clients[0]);
        remove_client(control, 0);
    }
    unlink(control->address.sun_path);
    close(control->fd);
    free(control);
}
