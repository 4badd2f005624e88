/* What clients of the control socket may ask. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/signals.h"
#include "config/pattern.h"
#include "service/service.h"

char *service_refusal(const struct error *error)
{
    return json_line(json_pack("{sb si so so}", "ok", false, "status", error->status, "error",
                               json_text(error->text), "detail", json_text(error->detail)));
}

/* Takes over the line. */
static enum audience answer(struct client *client, char *line)
{
    client_send(client, line);
    free(line);
    return AUDIENCE_NONE;
}

static json_t *pid_json(pid_t pid)
{
    return pid ? json_integer(pid) : json_null();
}

static json_t *status_json(const struct service *service, const struct stats *stats)
{
    json_t *problems = json_array();
    for (unsigned i = 0; i < stats->problem_count; i++)
        json_array_append_new(problems, json_text(stats->problems[i]));
    json_t *json = must(json_object());
    json_put(json, "state", json_string(stats->degraded ? "degraded" : "running"));
    json_put(json, "problems", problems);
    json_put(json, "version", json_string(GPUCAP_VERSION));
    json_put(json, "pid", pid_json(getpid()));
    json_put(json, "uptime_seconds", json_count((clock_now() - service->started_ns) / SECOND));
    json_put(json, "settings", json_text(service->path));
    json_put(json, "device", json_text(stats->device));
    json_put(json, "worker_pid", pid_json(stats->worker));
    json_put(json, "standby_pid", pid_json(stats->standby));
    json_put(json, "last_reload_error",
             service->reload_error ? json_text(service->reload_error) : json_null());
    return json;
}

static enum audience send_counts(struct service *service, struct client *client, bool with_status)
{
    struct stats stats;
    pipeline_stats(service->pipeline, &stats);
    return answer(
        client, json_line(json_pack("{sb so so*}", "ok", true, "stats", stats_json(&stats),
                                    "status", with_status ? status_json(service, &stats) : NULL)));
}

static const char *capture_named_in(const json_t *request)
{
    return json_string_value(json_object_get(request, "capture"));
}

static json_t *paths_json(const struct paths *paths)
{
    json_t *list = json_array();
    for (size_t i = 0; i < paths->count; i++)
        json_array_append_new(list, json_text(paths->items[i]));
    return list;
}

enum audience service_finish_rotation(void *context, struct client *client, const json_t *request)
{
    struct service *service = context;
    struct paths opened = {0};
    struct error error;
    int result =
        pipeline_await_rotation(service->pipeline, capture_named_in(request), &opened, &error);
    if (result)
        answer(client, result < 0 ? service_refusal(&error)
                                  : json_line(json_pack("{sb so}", "ok", true, "files",
                                                        paths_json(&opened))));
    paths_clear(&opened);
    return result ? AUDIENCE_NONE : AUDIENCE_ROTATION;
}

/* A client has another working folder. */
static json_t *patterns_json(const struct capture_settings *capture)
{
    char *here = getcwd(NULL, 0);
    char *folder = pattern_escape(here ? here : ".");
    json_t *list = json_array();
    for (size_t i = 0; i < capture_path_count(capture); i++) {
        char *pattern = file_join(folder, capture_path(capture, i));
        json_array_append_new(list, json_text(pattern));
        free(pattern);
    }
    free(folder);
    free(here);
    return list;
}

/* Each of these returns the client's audience, or -1. */
#define COMMAND(name)                                                                              \
    static int name(struct service *service, __attribute__((unused)) struct client *client,        \
                    __attribute__((unused)) const json_t *request,                                 \
                    __attribute__((unused)) struct error *error)

COMMAND(on_status)
{
    return send_counts(service, client, true);
}

COMMAND(on_stats)
{
    return send_counts(service, client, false);
}

COMMAND(on_events)
{
    herald_drain(&service->herald, service->pipeline);
    answer(client, json_line(json_pack("{sb}", "ok", true)));
    herald_send_recent(&service->herald, client);
    return json_is_true(json_object_get(request, "follow")) ? AUDIENCE_EVENTS : AUDIENCE_NONE;
}

COMMAND(on_reload)
{
    if (signals_stop_requested())
        return fail(error, "gpucapd is stopping");
    service->reload_wanted = true;
    return AUDIENCE_NEXT_RELOAD;
}

COMMAND(on_rotate)
{
    return pipeline_rotate(service->pipeline, capture_named_in(request), error) ? -1
                                                                                : AUDIENCE_ROTATION;
}

COMMAND(on_capture)
{
    const char *name = capture_named_in(request);
    struct capture_settings capture;
    if (pipeline_find_capture(service->pipeline, name ? name : "", &capture, error))
        return -1;
    json_t *json = json_pack("{so so sb sb}", "paths", patterns_json(&capture), "post_rotate",
                             paths_json(&capture.post_rotate), "rotates", capture_rotates(&capture),
                             "nanoseconds", capture.nanoseconds);
    capture_clear(&capture);
    return answer(client, json_line(json_pack("{sb so}", "ok", true, "capture", json)));
}

COMMAND(on_tail)
{
    if (pipeline_check_tap(service->pipeline, error))
        return -1;
    int fd = client_hand_over(client, "{\"ok\":true}\n");
    if (fd >= 0 && pipeline_tap(service->pipeline, fd, error))
        error_report(error);
    return AUDIENCE_NONE;
}

COMMAND(on_buffer)
{
    int begun = errand_start(&service->errand, service->pipeline, client, request, error);
    return begun < 0 ? -1 : begun ? AUDIENCE_NONE : AUDIENCE_BUFFER;
}

static const struct command {
    const char *name;
    int (*run)(struct service *service, struct client *client, const json_t *request,
               struct error *error);
} commands[] = {
    {"status", on_status}, {"stats", on_stats},     {"reload", on_reload}, {"events", on_events},
    {"rotate", on_rotate}, {"capture", on_capture}, {"tail", on_tail},     {"buffer", on_buffer},
};

enum audience service_answer(void *context, struct client *client, const json_t *request)
{
    const char *name = json_string_value(json_object_get(request, "command"));
    const struct command *command = commands;
    struct error error;
    int audience = -1;
    while (name && command < commands + COUNT_OF(commands) && strcmp(command->name, name) != 0)
        command++;
    if (!name)
        fail_usage(&error, "a request is one line of JSON, such as {\"command\": \"status\"}");
    else if (command == commands + COUNT_OF(commands))
        fail_usage(&error,
                   "unknown command \"%s\" (known: status, stats, reload, events, rotate, capture, "
                   "tail, buffer)",
                   name);
    else
        audience = command->run(context, client, request, &error);
    return audience < 0 ? answer(client, service_refusal(&error)) : (enum audience)audience;
}
