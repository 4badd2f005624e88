#include "worker/protocol.h"

#include <string.h>
#include <sys/socket.h>

#include "base/log.h"

int worker_socket = WORKER_SOCKET_FD;

union descriptors {
    struct cmsghdr header;
    char space[CMSG_SPACE(REQUEST_MEMORIES * sizeof(int))];
};

void request_send(int socket, struct request *request, const struct shared *const memories[],
                  struct bytes bytes)
{
    request->protocol = WORKER_PROTOCOL;
    int fds[REQUEST_MEMORIES];
    size_t fd_count = 0;
    for (unsigned i = 0; i < request->memory_count; i++) {
        request->memories[i] = memories[i]->name;
        if (memories[i]->fd >= 0)
            fds[fd_count++] = memories[i]->fd;
    }
    union descriptors control = {.space = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){request, sizeof *request}, .msg_iovlen = 1};
    if (fd_count) {
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
        memcpy(control.space + CMSG_LEN(0), fds, fd_count * sizeof(int));
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
    }
    if (sendmsg(socket, &message, MSG_NOSIGNAL) == sizeof *request)
        fd_write_bytes(socket, bytes);
}

bool request_receive(struct request *request, int fds[REQUEST_MEMORIES], struct bytes *bytes)
{
    union descriptors control = {.space = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){request, sizeof *request},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    if (recvmsg(worker_socket, &message, MSG_WAITALL | MSG_CMSG_CLOEXEC) != sizeof *request)
        return false;
    if (request->protocol != WORKER_PROTOCOL) {
        log_error("the daemon is of another release than this worker; restart it");
        return false;
    }
    int passed[REQUEST_MEMORIES];
    memcpy(passed, control.space + CMSG_LEN(0), sizeof passed);
    for (unsigned i = 0, next = 0; i < REQUEST_MEMORIES; i++)
        fds[i] =
            i < request->memory_count && request->memories[i].segment < 0 ? passed[next++] : -1;
    return fd_read_bytes(worker_socket, bytes);
}

bool reply_send(const struct reply *reply, struct bytes bytes)
{
    return fd_write_all(worker_socket, reply, sizeof *reply) &&
           fd_write_bytes(worker_socket, bytes);
}
