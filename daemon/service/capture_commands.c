/* What clients of the control socket may ask about captures and their packets. */
#include <stdlib.h>
#include <unistd.h>

#include "base/json.h"
#include "block/packet_filter.h"
#include "config/pattern.h"
#include "pipeline/backlog.h"
#include "service/commands.h"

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
        command_answer(client, result < 0 ? service_refusal(&error)
                                          : json_line(json_pack("{sb so}", "ok", true, "files",
                                                                paths_json(&opened))));
    paths_clear(&opened);
    return result ? AUDIENCE_NONE : AUDIENCE_ROTATION;
}

/* A client has another working folder. */
static json_t *patterns_json(const struct capture_settings *capture)
{
    json_t *list = json_array();
    for (size_t i = 0; i < capture_path_count(capture); i++) {
        char *pattern = pattern_absolute(capture_path(capture, i));
        json_array_append_new(list, json_text(pattern));
        free(pattern);
    }
    return list;
}

static json_t *backlog_json(struct backlog backlog)
{
    return json_pack("{so so so so}", "now_ns", json_count(backlog.now_ns), "written_to_ns",
                     json_count(backlog.written_to_ns), "delayed_from_ns",
                     json_count(backlog.delayed_from_ns), "delay_ns", json_count(backlog.delay_ns));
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
    json_t *json =
        json_pack("{so so sb sb si}", "paths", patterns_json(&capture), "post_rotate",
                  paths_json(&capture.post_rotate), "rotates", capture_rotates(&capture),
                  "nanoseconds", capture.nanoseconds, "stripes", (int)capture_stripes(&capture));
    char *ports = tunnel_ports_spell(tunnel_ports_in_force());
    json_put(json, "tunnel_ports", json_string(ports));
    free(ports);
    capture_clear(&capture);
    return command_answer(
        client, json_line(json_pack("{sb so so}", "ok", true, "capture", json, "backlog",
                                    backlog_json(pipeline_backlog(service->pipeline, name)))));
}

static int read_filter(const json_t *list, struct packet_filter *filter, struct error *error)
{
    struct bpf_insn steps[PACKET_FILTER_STEPS];
    for (size_t i = 0; i < MIN(json_array_size(list), PACKET_FILTER_STEPS); i++) {
        json_int_t fields[4];
        if (json_unpack(json_array_get(list, i), "[IIII!]", &fields[0], &fields[1], &fields[2],
                        &fields[3]) ||
            (uint64_t)fields[0] > UINT16_MAX || (uint64_t)(fields[1] | fields[2]) > UINT8_MAX ||
            (uint64_t)fields[3] > UINT32_MAX)
            return fail_usage(error, "the filter's instruction %zu is not [code, jt, jf, k]", i);
        steps[i] = (struct bpf_insn){(u_short)fields[0], (u_char)fields[1], (u_char)fields[2],
                                     (bpf_u_int32)fields[3]};
    }
    return packet_filter_set(filter, steps, json_array_size(list), error);
}

COMMAND(on_tail)
{
    const json_t *list = json_object_get(request, "bpf");
    struct packet_filter filter = {0};
    if ((list && read_filter(list, &filter, error)) ||
        pipeline_check_tail_client(service->pipeline, error))
        return -1;
    int fd = client_hand_over(client, "{\"ok\":true}\n");
    if (fd >= 0 && pipeline_tail_client(service->pipeline, fd, list ? &filter : NULL, error))
        error_report(error);
    return AUDIENCE_NONE;
}
