#include "config/endpoint.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "config/units.h"

#define BACKLOG 128

struct endpoint {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
    bool everywhere;
};

static bool parse_host(char *host, in_port_t port, struct endpoint *endpoint)
{
    size_t length = strlen(host);
    *endpoint = (struct endpoint){.v6 = {.sin6_family = AF_INET6, .sin6_port = port},
                                  .everywhere = length == 0};
    if (endpoint->everywhere)
        return true;
    if (host[0] == '[' && host[length - 1] == ']') {
        host[length - 1] = '\0';
        return inet_pton(AF_INET6, host + 1, &endpoint->v6.sin6_addr) == 1;
    }
    endpoint->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = port};
    return inet_pton(AF_INET, strcmp(host, "localhost") == 0 ? "127.0.0.1" : host,
                     &endpoint->v4.sin_addr) == 1;
}

static bool parse_endpoint(const char *address, struct endpoint *endpoint, struct error *error)
{
    const char *colon = strrchr(address, ':');
    char host[INET6_ADDRSTRLEN + sizeof "[]"];
    uint64_t port;
    if (colon && (size_t)(colon - address) < sizeof host &&
        parse_number("port", colon + 1, 1, UINT16_MAX, &port, error) == 0) {
        snprintf(host, sizeof host, "%.*s", (int)(colon - address), address);
        if (parse_host(host, htons((uint16_t)port), endpoint))
            return true;
    }
    fail_usage(error,
               "\"%s\" is not an IP address and a port from 1 to 65535, such as 127.0.0.1:9464, "
               "[::1]:9464, localhost:9464 or :9464",
               address);
    return false;
}

int endpoint_check(const char *address, struct error *error)
{
    struct endpoint endpoint;
    return parse_endpoint(address, &endpoint, error) ? 0 : -1;
}

/* Returns the socket, or -1 and errno. */
static int listen_at(const struct endpoint *endpoint, bool is_exact)
{
    bool v6 = endpoint->any.sa_family == AF_INET6;
    int fd = socket(endpoint->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        (v6 && setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){is_exact}, sizeof(int))) ||
        bind(fd, &endpoint->any, v6 ? sizeof endpoint->v6 : sizeof endpoint->v4) ||
        listen(fd, BACKLOG)) {
        int cause = errno;
        close(fd);
        errno = cause;
        return -1;
    }
    return fd;
}

int endpoint_listen(const char *address, bool is_exact, const char *purpose, struct error *error)
{
    struct endpoint endpoint;
    if (!parse_endpoint(address, &endpoint, error))
        return -1;
    int fd = listen_at(&endpoint, is_exact);
    if (fd < 0 && errno == EAFNOSUPPORT && endpoint.everywhere) {
        in_port_t port = endpoint.v6.sin6_port;
        endpoint.v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = port};
        fd = listen_at(&endpoint, is_exact);
    }
    return fd < 0 ? fail_errno(error, "cannot serve %s on %s", purpose, address) : fd;
}
