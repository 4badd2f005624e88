#include "events/json.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "capture/summary.h"
#include "config/bucket.h"

const char *const event_type_names[EVENT_TYPE_COUNT] = {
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
    [EVENT_LIST_EMPTY] = "list_empty",
    [EVENT_FILE_INCOMPLETE] = "file_incomplete",
    [EVENT_EVENTS_LOST] = "events_lost",
};

static pthread_mutex_t sensor_lock = PTHREAD_MUTEX_INITIALIZER;
static char sensor[SENSOR_MOST_BYTES + 1];

void event_json_name_sensor(const struct settings *settings)
{
    char *name = settings_sensor(settings);
    pthread_mutex_lock(&sensor_lock);
    TEXT_SET(sensor, name);
    pthread_mutex_unlock(&sensor_lock);
    free(name);
}

static json_t *time_json(uint64_t time_ns)
{
    time_t seconds = (time_t)(time_ns / SECOND);
    struct tm utc;
    char date[32];
    strftime(date, sizeof date, "%FT%T", gmtime_r(&seconds, &utc));
    return json_sprintf("%s.%09" PRIu64 "Z", date, time_ns % SECOND);
}

static json_t *address_json(const uint8_t *address, uint32_t size)
{
    char text[INET6_ADDRSTRLEN];
    return json_string(inet_ntop(size == 4 ? AF_INET : AF_INET6, address, text, sizeof text));
}

static void put_nesting(json_t *json, const struct event_nesting *nesting)
{
    if (nesting->vlan_count) {
        json_t *vlans = must(json_array());
        for (uint32_t i = 0; i < nesting->vlan_count; i++)
            json_array_append_new(vlans, json_count(nesting->vlans[i]));
        json_put(json, "vlans", vlans);
    }
    if (!nesting->tunnel)
        return;
    uint32_t size = nesting->address_size;
    json_put(json, "tunnel", json_string(nesting->tunnel));
    if (nesting->tunnel_id >= 0)
        json_put(json, "tunnel_id", json_integer(nesting->tunnel_id));
    json_put(json, "inner_src", address_json(nesting->addresses, size));
    json_put(json, "inner_dst", address_json(nesting->addresses + size, size));
    json_put(json, "inner_protocol", json_count(nesting->protocol));
    if (!nesting->has_ports)
        return;
    json_put(json, "inner_src_port", json_count(nesting->ports[0]));
    json_put(json, "inner_dst_port", json_count(nesting->ports[1]));
}

/* Addresses and numbers only: none of a packet's own bytes reach an event. */
static void put_packet(json_t *json, const struct event *event)
{
    struct summary summary;
    summary_of(event->head, event->head_size, event->link_type, &summary);
    json_put(json, "length", json_count(event->number));
    if (*event->community_id)
        json_put(json, "community_id", json_string(event->community_id));
    if (event->fragment_id >= 0)
        json_put(json, "fragment_id", json_integer(event->fragment_id));
    put_nesting(json, &event->nesting);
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

/* The packet chose its bytes. */
static void put_host_name(json_t *json, const struct event *event)
{
    char text[4 * EVENT_HOST_NAME_BYTES + 1] = "";
    char *end = text;
    for (const uint8_t *at = event->host_name; at < event->host_name + event->host_name_size; at++)
        end += sprintf(end, *at > ' ' && *at <= '~' && *at != '\\' ? "%c" : "\\x%02x", *at);
    json_put(json, "name", json_string(text));
}

static void put_text(json_t *json, const char *key, const char *text)
{
    if (*text)
        json_put(json, key, json_text(text));
}

static void put_matches(json_t *json, const struct event *event)
{
    json_t *matched = must(json_array());
    for (uint32_t i = 0; i < event->match_count; i++) {
        const struct event_match *match = &event->matches[i];
        json_t *item =
            must(json_pack("{ss so so}", "list", match->list, "line", json_count(match->line),
                           "entry", json_text(event->texts + match->entry)));
        put_text(item, "file", event->texts + match->file);
        put_text(item, "malware", event->texts + match->malware);
        put_text(item, "description", event->texts + match->description);
        const char *confidence = event->texts + match->confidence;
        if (*confidence && !confidence[strspn(confidence, "0123456789")])
            json_put(item, "confidence", json_integer(strtoll(confidence, NULL, 10)));
        else
            put_text(item, "confidence", confidence);
        json_array_append_new(matched, item);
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

json_t *event_json(const struct event *event, const struct settings *settings)
{
    json_t *json = must(json_object());
    json_put(json, "time", time_json(event->time_ns));
    json_put(json, "type", json_string(event_type_names[event->type]));
    pthread_mutex_lock(&sensor_lock);
    json_put(json, "sensor", json_string(sensor));
    pthread_mutex_unlock(&sensor_lock);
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
    else if (event->type == EVENT_EVENTS_LOST)
        json_put(json, "lost", json_count(event->number));
    else if (event->type > EVENT_SUPPRESSED)
        json_put(json, "message", json_text(event->message));
    if (event->type == EVENT_MATCH && event->host_name_size)
        put_host_name(json, event);
    if (event->type == EVENT_MATCH && event->match_count)
        put_matches(json, event);
    if (event->type == EVENT_RECORD)
        put_record(json, event);
    return json;
}

char *event_loss_line(uint64_t generation, uint64_t count)
{
    struct event event = {.type = EVENT_EVENTS_LOST,
                          .time_ns = clock_read(CLOCK_REALTIME),
                          .generation = generation,
                          .number = count};
    return json_line(event_json(&event, NULL));
}
