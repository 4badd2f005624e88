#include "service/herald.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <syslog.h>
#include <systemd/sd-journal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/log.h"
#include "capture/summary.h"

/* How long an event waits to learn which file its packet went to. */
#define FILING_NS SECOND

static const char *const type_names[EVENT_TYPE_COUNT] = {
    [EVENT_MATCH] = "match",
    [EVENT_PACKET] = "packet",
    [EVENT_BUFFER] = "buffer",
    [EVENT_ASSERT] = "assert",
    [EVENT_RECORD] = "record",
    [EVENT_BUFFERS_RESET] = "buffers_reset",
    [EVENT_SUPPRESSED] = "suppressed",
    [EVENT_RELOAD] = "reload",
    [EVENT_RELOAD_FAILED] = "reload_failed",
    [EVENT_WORKER_FAULT] = "worker_fault",
    [EVENT_RULE_SET_ASIDE] = "rule_set_aside",
    [EVENT_BACKEND_CHANGED] = "backend_changed",
    [EVENT_DESTINATION_FAILED] = "destination_failed",
    [EVENT_PORT_LOST] = "port_lost",
    [EVENT_PORT_RESUMED] = "port_resumed",
};

void herald_init(struct herald *herald, const struct settings *settings)
{
    *herald = (struct herald){.settings = settings,
                              .to_journal = log_is_journal(),
                              .fd = -1,
                              .suppressed = must(json_object())};
}

void herald_clear(struct herald *herald)
{
    herald_use_file(herald, NULL, -1);
    json_decref(herald->suppressed);
    for (size_t i = 0; i < HERALD_RECENT; i++)
        free(herald->recent[i]);
}

int herald_open_file(const char *path, int *fd, struct error *error)
{
    *fd = path ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0666) : -1;
    return path && *fd < 0 ? fail_errno(error, "cannot open the events file %s", path) : 0;
}

static void own_up(struct herald *herald)
{
    if (herald->unwritten)
        log_warning("%" PRIu64 " events are missing from %s", herald->unwritten, herald->path);
    herald->unwritten = 0;
}

void herald_use_file(struct herald *herald, const char *path, int fd)
{
    own_up(herald);
    if (herald->fd >= 0)
        close(herald->fd);
    free(herald->path);
    herald->path = path ? text_copy(path) : NULL;
    herald->fd = fd;
}

/* So that logrotate needs no reload, which would also apply any saved edit. */
static void follow_rotation(struct herald *herald)
{
    int fd;
    struct error ignored;
    if (strcmp(herald->path, "-") == 0 || file_is_open_as(herald->path, herald->fd) ||
        herald_open_file(herald->path, &fd, &ignored))
        return;
    close(herald->fd);
    herald->fd = fd;
}

static void write_line(struct herald *herald, const char *line)
{
    follow_rotation(herald);
    ssize_t written = write(herald->fd, line, strlen(line));
    if (written == (ssize_t)strlen(line)) {
        own_up(herald);
        return;
    }
    if (!herald->unwritten++)
        log_error("cannot write the events file %s: %s", herald->path,
                  strerror(written < 0 ? errno : ENOSPC));
    /* Half a line would spoil the next one too. */
    if (written > 0 && ftruncate(herald->fd, lseek(herald->fd, 0, SEEK_CUR) - written))
        log_warning("%s ends in a broken line", herald->path);
}

static json_t *time_json(uint64_t time_ns)
{
    time_t seconds = (time_t)(time_ns / SECOND);
    struct tm utc;
    char date[32];
    strftime(date, sizeof date, "%FT%T", gmtime_r(&seconds, &utc));
    return json_sprintf("%s.%09" PRIu64 "Z", date, time_ns % SECOND);
}

/* Addresses and numbers only: none of a packet's own bytes reach an event. */
static void put_packet(json_t *json, const struct event *event)
{
    struct summary summary;
    summary_of(event->head, event->head_size, event->link_type, &summary);
    json_put(json, "length", json_count(event->number));
    if (*event->community_id)
        json_put(json, "community_id", json_string(event->community_id));
    if (!summary.ip_version)
        return;
    json_put(json, "src", json_string(summary.addresses[0]));
    json_put(json, "dst", json_string(summary.addresses[1]));
    json_put(json, "protocol", json_count(summary.protocol));
    if (!summary.has_ports)
        return;
    json_put(json, "src_port", json_count(summary.ports[0]));
    json_put(json, "dst_port", json_count(summary.ports[1]));
}

static void put_matches(json_t *json, const struct event *event)
{
    json_t *matched = must(json_array());
    for (uint32_t i = 0; i < event->match_count; i++) {
        const struct event_match *match = &event->matches[i];
        json_array_append_new(matched,
                              json_pack("{ss so so}", "list", match->list, "line",
                                        json_count(match->line), "entry", json_text(match->entry)));
    }
    json_put(json, "matched", matched);
}

static void put_record(json_t *json, const struct event *event)
{
    char digits[2 * EVENT_RECORD_BYTES + 1];
    for (size_t i = 0; i < event->record_size; i++)
        snprintf(digits + 2 * i, 3, "%02x", event->record[i]);
    json_put(json, "data", json_stringn(digits, 2 * (size_t)event->record_size));
}

static json_t *event_json(const struct herald *herald, const struct event *event)
{
    const struct settings *settings = herald->settings;
    json_t *json = must(json_object());
    json_put(json, "time", time_json(event->time_ns));
    json_put(json, "type", json_string(type_names[event->type]));
    json_put(json, "generation", json_count(event->generation));
    if (*event->rule)
        json_put(json, "rule", json_text(event->rule));
    if (event->type < EVENT_SUPPRESSED)
        json_put(json, "port",
                 json_text(settings->input ? settings->input : settings->ports[event->port].name));
    if (event->type == EVENT_MATCH || event->type == EVENT_PACKET || event->type == EVENT_RECORD)
        put_packet(json, event);
    else if (event->type == EVENT_ASSERT)
        json_put(json, "line", json_count(event->number));
    else if (event->type == EVENT_SUPPRESSED)
        json_put(json, "suppressed", json_count(event->number));
    else if (event->type > EVENT_SUPPRESSED)
        json_put(json, "message", json_text(event->message));
    if (event->type == EVENT_MATCH && event->match_count)
        put_matches(json, event);
    if (event->type == EVENT_RECORD)
        put_record(json, event);
    return json;
}

/* It takes over the JSON. */
static void tell(struct herald *herald, const struct event *event, json_t *json)
{
    char *line = json_line(json);
    int length = (int)strlen(line) - 1;
    if (herald->fd >= 0)
        write_line(herald, line);
    if (herald->to_journal)
        sd_journal_send("MESSAGE=event: %.*s", length, line, "PRIORITY=%d", LOG_NOTICE,
                        "SYSLOG_IDENTIFIER=%s", program_invocation_short_name, "GPUCAP_EVENT=%s",
                        type_names[event->type], "GPUCAP_RULE=%s", event->rule, "GPUCAP_JSON=%.*s",
                        length, line, NULL);
    control_tell(herald->control, AUDIENCE_EVENTS, line, AUDIENCE_EVENTS);
    char **slot = &herald->recent[herald->count++ % HERALD_RECENT];
    free(*slot);
    *slot = line;
}

/* Returns false if the event must wait. */
static bool tell_with_file(struct herald *herald, struct pipeline *pipeline,
                           const struct event *event)
{
    char *capture = NULL;
    char *path = NULL;
    bool is_ready = event->type >= EVENT_SUPPRESSED || !event->filing.outlet ||
                    pipeline_find_file(pipeline, event->filing, &capture, &path) ||
                    clock_now() - event->filing.raised_ns > FILING_NS;
    if (is_ready) {
        json_t *json = event_json(herald, event);
        if (path) {
            json_put(json, "capture", json_text(capture));
            json_put(json, "file", json_text(path));
        }
        tell(herald, event, json);
    }
    free(capture);
    free(path);
    return is_ready;
}

bool herald_drain(struct herald *herald, struct pipeline *pipeline)
{
    struct events *events = pipeline_events(pipeline);
    for (int left = EVENT_RING; left; left--) {
        struct event_ring *ring =
            event_peek(&events->notices) ? &events->notices : &events->packets;
        const struct event *event = event_peek(ring);
        if (!event || !tell_with_file(herald, pipeline, event))
            return false;
        event_release(ring);
    }
    return true;
}

void herald_tell_suppressed(struct herald *herald, const struct stats *stats)
{
    for (const struct rule_stats *rule = stats->rules; rule < stats->rules + stats->rule_count;
         rule++) {
        uint64_t total = rule->counts[RULE_EVENTS_SUPPRESSED];
        uint64_t told =
            (uint64_t)json_integer_value(json_object_get(herald->suppressed, rule->name));
        if (total == told)
            continue;
        /* A name that was out of use for long starts again from 0. */
        struct event event = {.type = EVENT_SUPPRESSED,
                              .time_ns = clock_read(CLOCK_REALTIME),
                              .generation = stats->generation,
                              .number = total > told ? total - told : total};
        TEXT_SET(event.rule, rule->name);
        json_put(herald->suppressed, rule->name, json_count(total));
        if (event.number)
            tell(herald, &event, event_json(herald, &event));
    }
}

void herald_send_recent(const struct herald *herald, struct client *client)
{
    for (uint64_t n = herald->count - MIN(herald->count, HERALD_RECENT); n < herald->count; n++)
        client_send(client, herald->recent[n % HERALD_RECENT]);
}
