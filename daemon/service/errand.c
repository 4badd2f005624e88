#include "service/errand.h"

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

static int carry_out(struct errand *errand, struct error *error)
{
    struct buffer_move *move = &errand->move;
    if (errand->takes_bytes &&
        shared_create(&move->content, "user buffer", move->size_bytes, SHARED_READ_ONLY, error))
        return -1;
    if (errand->takes_bytes && !fd_read_all(errand->fd, move->content.data, move->size_bytes))
        return fail(error, "the buffer is unchanged, since not all of its bytes came");
    return pipeline_move_buffer(errand->pipeline, move, error);
}

static void *run(void *argument)
{
    struct errand *errand = argument;
    struct timeval patience = {.tv_sec = PATIENCE_S};
    struct error error;
    fcntl(errand->fd, F_SETFL, 0);
    setsockopt(errand->fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(errand->fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    int result = carry_out(errand, &error);
    char *line = result ? service_refusal(&error) : json_line(json_pack("{sb}", "ok", true));
    if (fd_write_all(errand->fd, line, strlen(line)) && result == 0 && errand->move.fetches)
        fd_write_all(errand->fd, errand->move.content.data, errand->move.size_bytes);
    free(line);
    shared_release(&errand->move.content);
    shutdown(errand->fd, SHUT_RDWR);
    errand->done = true;
    return NULL;
}

void errand_stop(struct errand *errand)
{
    if (!errand->thread.running)
        return;
    shutdown(errand->fd, SHUT_RDWR);
    thread_join(&errand->thread);
    close(errand->fd);
}

static const char *text_in(const json_t *request, const char *key)
{
    const char *text = json_string_value(json_object_get(request, key));
    return text ? text : "";
}

int errand_start(struct errand *errand, struct pipeline *pipeline, struct client *client,
                 const json_t *request, struct error *error)
{
    if (errand->thread.running && !errand->done)
        return 0;
    errand_stop(errand);
    int action = 0;
    if (parse_choice("buffer", text_in(request, "action"),
                     (const char *const[]){"read", "write", "clear", NULL}, &action, error))
        return -1;
    *errand = (struct errand){pipeline, .takes_bytes = action == ACTION_WRITE,
                              .move.fetches = action == ACTION_READ};
    TEXT_SET(errand->move.rule, text_in(request, "rule"));
    TEXT_SET(errand->move.name, text_in(request, "name"));
    if (pipeline_measure_buffer(pipeline, &errand->move, error))
        return -1;
    char *line = json_line(
        json_pack("{sb so}", "ok", true, "size_bytes", json_count(errand->move.size_bytes)));
    errand->fd = client_hand_over(client, line);
    free(line);
    if (errand->fd >= 0 && thread_start(&errand->thread, "errand", run, errand, error)) {
        error_report(error);
        close(errand->fd);
    }
    return 1;
}
