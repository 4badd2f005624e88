/* What clients of the control socket may ask. */
#include "service/commands.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/signals.h"

char *service_refusal(const struct error *error)
{
    return json_line(json_pack("{sb si so so}", "ok", false, "status", error->status, "error",
                               json_text(error->text), "detail", json_text(error->detail)));
}

enum audience command_answer(struct client *client, char *line)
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
    /* So that a client also finds the events of what it is told. */
    event_log_drain(&service->event_log, service->pipeline);
    event_log_flush(&service->event_log);
    event_log_report(&service->event_log, service->pipeline);
    pipeline_stats(service->pipeline, &stats);
    return command_answer(
        client, json_line(json_pack("{sb so so*}", "ok", true, "stats", stats_json(&stats),
                                    "status", with_status ? status_json(service, &stats) : NULL)));
}

static COMMAND(on_status)
{
    return send_counts(service, client, true);
}

static COMMAND(on_stats)
{
    return send_counts(service, client, false);
}

static COMMAND(on_events)
{
    event_log_drain(&service->event_log, service->pipeline);
    command_answer(client, json_line(json_pack("{sb}", "ok", true)));
    event_log_send_recent(&service->event_log, client);
    return json_is_true(json_object_get(request, "follow")) ? AUDIENCE_EVENTS : AUDIENCE_NONE;
}

static COMMAND(on_reload)
{
    if (signals_stop_requested())
        return fail(error, "gpucapd is stopping");
    service->reload_wanted = true;
    return AUDIENCE_NEXT_RELOAD;
}

static COMMAND(on_buffer)
{
    int begun =
        buffer_request_start(&service->buffer_request, service->pipeline, client, request, error);
    return begun < 0 ? -1 : begun ? AUDIENCE_NONE : AUDIENCE_BUFFER;
}

static COMMAND(on_follow)
{
    const char *rule = json_string_value(json_object_get(request, "rule"));
    const json_t *text = json_object_get(request, "flow");
    struct flow_name flow;
    if (text && flow_name_parse(json_is_string(text) ? json_string_value(text) : "", &flow, error))
        return -1;
    int result = pipeline_follow(service->pipeline, rule ? rule : "", text ? &flow : NULL, error);
    if (result < 0)
        return -1;
    return command_answer(client, json_line(json_pack("{sb sb}", "ok", true, "busy", result)));
}

static const struct command {
    const char *name;
    int (*run)(struct service *service, struct client *client, const json_t *request,
               struct error *error);
} commands[] = {
    {"status", on_status}, {"stats", on_stats},   {"reload", on_reload},
    {"events", on_events}, {"rotate", on_rotate}, {"capture", on_capture},
    {"tail", on_tail},     {"buffer", on_buffer}, {"follow", on_follow},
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
                   "tail, buffer, follow)",
                   name);
    else
        audience = command->run(context, client, request, &error);
    return audience < 0 ? command_answer(client, service_refusal(&error)) : (enum audience)audience;
}
