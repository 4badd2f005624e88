#include "programs/client/alerts.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "config/moment.h"

/* An alert may have a payload and a packet in it. */
#define LINE_MOST_BYTES (4 * MIB)
#define COMPLAINTS_MOST 10

int alert_lines_next(struct alert_lines *lines, const char **line, struct error *error)
{
    char *text = lines->buffer = lines->buffer ? lines->buffer : must(malloc(LINE_MOST_BYTES + 1));
    size_t size = 0;
    int byte;
    while ((byte = getc_unlocked(lines->file)) != EOF && byte != '\n')
        if (size++ < LINE_MOST_BYTES)
            text[size - 1] = (char)byte;
    text[MIN(size, LINE_MOST_BYTES)] = '\0';
    lines->number++;
    if (size > LINE_MOST_BYTES)
        return fail_usage(error, "it has over %zu bytes", LINE_MOST_BYTES);
    if (strlen(text) < size)
        return fail_usage(error, "it has a NUL byte, so it is no UTF-8 text");
    text += strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) ? 0 : strlen(BYTE_ORDER_MARK);
    *line = text + strspn(text, " \t\r");
    return size || byte != EOF;
}

json_t *alert_parse(const char *line, struct error *error)
{
    json_error_t complaint;
    /* Suricata's numbers may have all of 64 bits. */
    json_t *event = json_loads(line, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &complaint);
    if (!event)
        fail_usage(error, "it is not JSON: %s", complaint.text);
    return event;
}

static const char *text_of(const json_t *event, const char *key)
{
    return json_string_value(json_object_get(event, key));
}

bool alert_is_other_record(const json_t *event)
{
    return text_of(event, "event_type") && strcmp(text_of(event, "event_type"), "alert") != 0;
}

char *alert_flow(json_t *event, struct error *error)
{
    const char *protocol_name;
    const char *hosts[2];
    double ports[2];
    uint8_t protocol;
    json_error_t complaint;
    if (json_unpack_ex(event, &complaint, 0, "{ss ss ss}", "proto", &protocol_name, "src_ip",
                       &hosts[0], "dest_ip", &hosts[1]) == 0) {
        if (flow_protocol_parse(protocol_name, &protocol, error))
            return NULL;
        if (protocol == IPPROTO_FRAGMENT) {
            fail_usage(error, "the alert is of a fragment, which shows no flow");
            return NULL;
        }
        if (!flow_protocol_has_ports(protocol))
            return text_format("%u %s %s", protocol, hosts[0], hosts[1]);
        if (json_unpack_ex(event, &complaint, 0, "{sF sF}", "src_port", &ports[0], "dest_port",
                           &ports[1]) == 0)
            return text_format("%u [%s]:%g [%s]:%g", protocol, hosts[0], ports[0], hosts[1],
                               ports[1]);
    }
    fail_usage(error, "the alert names no flow: %s", complaint.text);
    return NULL;
}

static int identify_alert(json_t *event, struct community_id *id, struct error *error)
{
    struct flow_name name;
    struct conversation conversation;
    char *flow = alert_flow(event, error);
    int result = flow ? flow_name_parse(flow, &name, error) : -1;
    free(flow);
    const json_t *type = json_object_get(event, "icmp_type");
    double numbers[] = {json_number_value(type),
                        json_number_value(json_object_get(event, "icmp_code"))};
    uint8_t message[2];
    for (size_t i = 0; i < 2; i++)
        message[i] = (uint8_t)MIN(MAX(numbers[i], 0), UINT8_MAX);
    if (result)
        return -1;
    if (!conversation_named(&name, json_is_number(type) ? message : NULL, &conversation))
        return fail_usage(error, "the alert has no icmp_type");
    *id = community_id_of(&conversation);
    return 0;
}

static int add_fragment(json_t *event, struct search *search, struct error *error)
{
    bool is_inner = text_of(event, "inner_src");
    const char *time;
    const char *hosts[2];
    double protocol;
    double identification;
    json_error_t complaint;
    if (json_unpack_ex(event, &complaint, 0, "{ss ss ss sF sF}", "time", &time,
                       is_inner ? "inner_src" : "src", &hosts[0], is_inner ? "inner_dst" : "dst",
                       &hosts[1], is_inner ? "inner_protocol" : "protocol", &protocol,
                       "fragment_id", &identification))
        return fail_usage(error, "the event names no datagram: %s", complaint.text);
    int family = strchr(hosts[0], ':') ? AF_INET6 : AF_INET;
    uint32_t size = family == AF_INET ? 4 : 16;
    uint8_t addresses[2 * 16];
    uint64_t time_ns;
    if (!inet_pton(family, hosts[0], addresses) || !inet_pton(family, hosts[1], addresses + size) ||
        protocol < 0 || protocol > UINT8_MAX || identification < 0 || identification > UINT32_MAX)
        return fail_usage(error, "its addresses, protocol or fragment_id are malformed");
    if (parse_moment("time", time, 0, &time_ns, error))
        return -1;
    event_fragments_add(&search->fragments,
                        datagram_name(addresses, size, (uint8_t)protocol, (uint32_t)identification),
                        time_ns);
    return 0;
}

/* Returns 1 once the search has it, and 0 if it is not about a packet. Suricata's own ID may have a
 * seed. */
static int add_event(json_t *event, struct search *search, struct error *error)
{
    const char *given = text_of(event, "community_id");
    bool is_alert = text_of(event, "src_ip") || (!given && !text_of(event, "type"));
    struct community_id id;
    if (alert_is_other_record(event))
        return 0;
    if (is_alert || given) {
        if (is_alert ? identify_alert(event, &id, error) : community_id_parse(given, &id, error))
            return -1;
        search_add(search, id);
        return 1;
    }
    if (json_object_get(event, "fragment_id"))
        return add_fragment(event, search, error) ? -1 : 1;
    return json_object_get(event, "length")
               ? fail_usage(error,
                            "the event has no community_id: its packet has no IP, or is cut short")
               : 0;
}

static int read_lines(struct alert_lines *lines, const char *name, struct search *search,
                      struct error *error)
{
    size_t found = 0;
    const char *line = "";
    for (int result; (result = alert_lines_next(lines, &line, error));) {
        if (result > 0 && !*line)
            continue;
        if (result > 0 && !found && (*line == '[' || (*line == '{' && !strchr(line, '"'))))
            return fail_usage(error, "%s:%zu: each line must be one whole event, as from jq -c",
                              name, lines->number);
        json_t *event = result > 0 ? alert_parse(line, error) : NULL;
        result = event ? add_event(event, search, error) : -1;
        json_decref(event);
        if (result < 0 && search->skipped_events++ < COMPLAINTS_MOST)
            log_warning("%s:%zu is skipped: %s", name, lines->number, error->text);
        if (search_check_size(search, error))
            return -1;
        found += result > 0;
    }
    if (ferror(lines->file))
        return fail_errno(error, "cannot read %s", name);
    return found ? 0
                 : fail_usage(error, "%s has no event or alert that names a conversation", name);
}

int alerts_read(const char *path, struct search *search, struct error *error)
{
    bool is_standard = strcmp(path, "-") == 0;
    struct alert_lines lines = {.file = is_standard ? stdin : fopen(path, "re")};
    if (!lines.file)
        return fail_usage(error, "cannot open %s: %m", path);
    int result = read_lines(&lines, is_standard ? "standard input" : path, search, error);
    free(lines.buffer);
    if (!is_standard)
        fclose(lines.file);
    return result;
}
