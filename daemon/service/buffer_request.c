#include "service/buffer_request.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/json.h"
#include "config/units.h"
#include "service/service.h"

#define PATIENCE_S 5

enum action {
    ACTION_READ,
    ACTION_WRITE,
    ACTION_CLEAR,
};

static int carry_out(struct buffer_request *buffer_request, struct error *error)
{
    struct buffer_move *move = &buffer_request->move;
    if (buffer_request->takes_bytes &&
        shared_create(&move->content, "user buffer", move->size_bytes, SHARED_READ_ONLY, error))
        return -1;
    if (buffer_request->takes_bytes &&
        !fd_read_all(buffer_request->fd, move->content.data, move->size_bytes))
        return fail(error, "the buffer is unchanged, since not all of its bytes came");
    return pipeline_move_buffer(buffer_request->pipeline, move, error);
}

static void *run(void *argument)
{
    struct buffer_request *buffer_request = argument;
    struct timeval patience = {.tv_sec = PATIENCE_S};
    struct error error;
    fcntl(buffer_request->fd, F_SETFL, 0);
    setsockopt(buffer_request->fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(buffer_request->fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    int result = carry_out(buffer_request, &error);
    char *line = result ? service_refusal(&error) : json_line(json_pack("{sb}", "ok", true));
    if (fd_write_all(buffer_request->fd, line, strlen(line)) && result == 0 &&
        buffer_request->move.fetches)
        fd_write_all(buffer_request->fd, buffer_request->move.content.data,
                     buffer_request->move.size_bytes);
    free(line);
    shared_release(&buffer_request->move.content);
    shutdown(buffer_request->fd, SHUT_RDWR);
    buffer_request->done = true;
    return NULL;
}

void buffer_request_stop(struct buffer_request *buffer_request)
{
    if (!buffer_request->thread.running)
        return;
    shutdown(buffer_request->fd, SHUT_RDWR);
    thread_join(&buffer_request->thread);
    close(buffer_request->fd);
}

static const char *text_in(const json_t *request, const char *key)
{
    const char *text = json_string_value(json_object_get(request, key));
    return text ? text : "";
}

int buffer_request_start(struct buffer_request *buffer_request, struct pipeline *pipeline,
                         struct client *client, const json_t *request, struct error *error)
{
    if (buffer_request->thread.running && !buffer_request->done)
        return 0;
    buffer_request_stop(buffer_request);
    int action = 0;
    if (parse_choice("buffer", text_in(request, "action"),
                     (const char *const[]){"read", "write", "clear", NULL}, &action, error))
        return -1;
    *buffer_request = (struct buffer_request){pipeline, .takes_bytes = action == ACTION_WRITE,
                                              .move.fetches = action == ACTION_READ};
    TEXT_SET(buffer_request->move.rule, text_in(request, "rule"));
    TEXT_SET(buffer_request->move.name, text_in(request, "name"));
    if (pipeline_measure_buffer(pipeline, &buffer_request->move, error))
        return -1;
    char *line = json_line(json_pack("{sb so}", "ok", true, "size_bytes",
                                     json_count(buffer_request->move.size_bytes)));
    buffer_request->fd = client_hand_over(client, line);
    free(line);
    if (buffer_request->fd >= 0 &&
        thread_start(&buffer_request->thread, "buffer request", run, buffer_request, error)) {
        error_report(error);
        close(buffer_request->fd);
    }
    return 1;
}
