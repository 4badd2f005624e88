/* Has a rule follow flows that an alert from outside has named. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/log.h"
#include "config/flow_name.h"
#include "programs/client/client.h"
#include "programs/ctl/commands.h"

/* An alert may have a payload and a packet in it. */
#define LINE_MOST_BYTES (4 * MIB)

/* With no flow, it only checks the rule. */
static int ask(const struct invocation *invocation, const char *flow, struct error *error)
{
    json_t *request = client_request("follow", NULL);
    json_object_set_new(request, "rule", json_text(invocation->words[0]));
    if (flow)
        json_object_set_new(request, "flow", json_text(flow));
    json_t *answer = client_ask(invocation->socket, request, invocation->timeout_ns, error);
    json_decref(answer);
    return answer ? 0 : -1;
}

static int read_alert(json_t *event, char **flow, struct error *error)
{
    const char *protocol_name;
    const char *hosts[2];
    double ports[2];
    uint8_t protocol;
    json_error_t complaint;
    if (json_unpack_ex(event, &complaint, 0, "{ss ss ss}", "proto", &protocol_name, "src_ip",
                       &hosts[0], "dest_ip", &hosts[1]))
        return fail_usage(error, "the alert names no flow: %s", complaint.text);
    if (flow_protocol_parse(protocol_name, &protocol, error))
        return -1;
    if (!flow_protocol_has_ports(protocol))
        *flow = text_format("%u %s %s", protocol, hosts[0], hosts[1]);
    else if (json_unpack_ex(event, &complaint, 0, "{sF sF}", "src_port", &ports[0], "dest_port",
                            &ports[1]) == 0)
        *flow = text_format("%u [%s]:%g [%s]:%g", protocol, hosts[0], ports[0], hosts[1], ports[1]);
    return *flow ? 0 : fail_usage(error, "the alert names no flow: %s", complaint.text);
}

/* `*flow` stays NULL for an empty line, or an event that is no alert. The caller frees it. */
static int read_line(const char *line, char **flow, struct error *error)
{
    line += strspn(line, " \t\r\n");
    if (*line != '{') {
        *flow = *line ? text_copy(line) : NULL;
        return 0;
    }
    json_error_t complaint;
    /* Suricata's numbers may have all of 64 bits. */
    json_t *event = json_loads(line, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &complaint);
    if (!event)
        return fail_usage(error, "it is not JSON: %s", complaint.text);
    const char *type = json_string_value(json_object_get(event, "event_type"));
    int result = !type || strcmp(type, "alert") == 0 ? read_alert(event, flow, error) : 0;
    json_decref(event);
    return result;
}

/* Returns false at the end. A line that is too long is passed over, and fails. */
static bool next_line(char *line, int *result, struct error *error)
{
    size_t size = 0;
    int byte;
    while ((byte = getchar_unlocked()) != EOF && byte != '\n')
        if (size++ < LINE_MOST_BYTES)
            line[size - 1] = (char)byte;
    line[MIN(size, LINE_MOST_BYTES)] = '\0';
    *result = size > LINE_MOST_BYTES ? fail_usage(error, "it has over %zu bytes", LINE_MOST_BYTES)
              : strlen(line) < size  ? fail_usage(error, "it has a NUL byte, so it is no text")
                                     : 0;
    return size || byte != EOF;
}

static int follow_input(const struct invocation *invocation, struct error *error)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    char *line = must(malloc(LINE_MOST_BYTES + 1));
    int result = ask(invocation, NULL, error);
    int line_result;
    for (size_t number = 1; result == 0 && next_line(line, &line_result, error); number++) {
        char *flow = NULL;
        size_t skipped =
            strncmp(line, byte_order_mark, strlen(byte_order_mark)) ? 0 : strlen(byte_order_mark);
        if (line_result || read_line(line + skipped, &flow, error) ||
            (flow && flow_name_parse(flow, &(struct flow_name){0}, error)))
            log_warning("line %zu is skipped: %s", number, error->text);
        else if (flow)
            result = ask(invocation, flow, error);
        free(flow);
    }
    free(line);
    return result == 0 && ferror(stdin) ? fail_errno(error, "cannot read standard input") : result;
}

int command_follow(const struct invocation *invocation, struct error *error)
{
    const char *flow = invocation->flow;
    if (!flow || strcmp(flow, "-") == 0)
        return follow_input(invocation, error);
    return flow_name_parse(flow, &(struct flow_name){0}, error) || ask(invocation, flow, error) ? -1
                                                                                                : 0;
}
