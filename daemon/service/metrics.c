/* The HTTP server. One thread serves every client without blocking, one request to a connection.
 *
 * libmicrohttpd's own limits are not enough: its timeout restarts with every byte, and at its
 * connection limit it stops accepting, so a few slow clients could keep Prometheus out. Here a
 * connection has a fixed lifetime, and the oldest makes way for a new one. */
#include "service/metrics.h"

#include <microhttpd.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/thread.h"
#include "config/endpoint.h"
#include "stats/stats.h"

#define MAX_CLIENTS 32
#define CLIENT_LIFETIME_NS (10 * SECOND)
#define CLIENT_MEMORY_BYTES (16 * KIB)
#define TICK_MS 100

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define PROMETHEUS_TEXT "text/plain; version=0.0.4; charset=utf-8"

struct client {
    struct MHD_Connection *connection; /* NULL in a free slot */
    uint64_t since_ns;
};

struct metrics {
    json_t *(*snapshot)(void *context);
    void *context;
    struct MHD_Daemon *server;
    struct thread thread;
    atomic_bool stopping;
    struct client clients[MAX_CLIENTS];
};

/* The library then finds the connection ended, and closes it. */
static void dismiss(struct client *client)
{
    if (!client->connection)
        return;
    shutdown(
        MHD_get_connection_info(client->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
        SHUT_RDWR);
    *client = (struct client){0};
}

static void on_connection(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode change)
{
    struct metrics *metrics = context;
    struct client *oldest = metrics->clients;
    (void)state;
    for (struct client *client = metrics->clients; client < metrics->clients + MAX_CLIENTS;
         client++) {
        if (client->connection == connection)
            *client = (struct client){0};
        if (client->since_ns < oldest->since_ns)
            oldest = client;
    }
    if (change == MHD_CONNECTION_NOTIFY_STARTED) {
        dismiss(oldest);
        *oldest = (struct client){connection, clock_now()};
    }
}

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned code, const char *type,
                               const char *body)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(body), (void *)body, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    enum MHD_Result result = MHD_queue_response(connection, code, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *url,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, void **state)
{
    struct metrics *metrics = context;
    (void)version, (void)upload, (void)upload_size, (void)state;
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return respond(connection, MHD_HTTP_METHOD_NOT_ALLOWED, PLAIN_TEXT, "Use GET.\n");
    if (strcmp(url, "/metrics") != 0)
        return respond(connection, MHD_HTTP_NOT_FOUND, PLAIN_TEXT, "See /metrics.\n");

    json_t *stats = metrics->snapshot(metrics->context);
    if (!stats)
        return respond(connection, MHD_HTTP_SERVICE_UNAVAILABLE, PLAIN_TEXT, "No counts yet.\n");
    char *text = stats_metrics(stats);
    enum MHD_Result result = respond(connection, MHD_HTTP_OK, PROMETHEUS_TEXT, text);
    free(text);
    json_decref(stats);
    return result;
}

static void *serve(void *argument)
{
    struct metrics *metrics = argument;
    while (!metrics->stopping) {
        if (MHD_run_wait(metrics->server, TICK_MS) != MHD_YES)
            clock_sleep(TICK_MS * MS);
        for (size_t i = 0; i < MAX_CLIENTS; i++)
            if (clock_now() - metrics->clients[i].since_ns > CLIENT_LIFETIME_NS)
                dismiss(&metrics->clients[i]);
    }
    return NULL;
}

struct metrics *metrics_start(const char *address, json_t *(*snapshot)(void *context),
                              void *context, struct error *error)
{
    int listener = endpoint_listen(address, false, "metrics", error);
    if (listener < 0)
        return NULL;
    struct metrics *metrics = allocate(sizeof *metrics);
    metrics->snapshot = snapshot;
    metrics->context = context;
    /* The library takes over the socket. Its limit leaves room for clients just dismissed. */
    metrics->server = MHD_start_daemon(
        MHD_USE_EPOLL, 0, NULL, NULL, on_request, metrics, MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, 2U * MAX_CLIENTS, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
        CLIENT_MEMORY_BYTES, MHD_OPTION_NOTIFY_CONNECTION, on_connection, metrics, MHD_OPTION_END);
    if (metrics->server ? thread_start(&metrics->thread, "metrics", serve, metrics, error)
                        : fail_errno(error, "cannot serve metrics on %s", address)) {
        metrics_stop(metrics);
        return NULL;
    }
    return metrics;
}

void metrics_stop(struct metrics *metrics)
{
    if (!metrics)
        return;
    metrics->stopping = true;
    thread_join(&metrics->thread);
    if (metrics->server)
        MHD_stop_daemon(metrics->server);
    free(metrics);
}
