/* Has a rule follow flows that an alert from outside has named. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "config/flow_name.h"
#include "programs/client/alerts.h"
#include "programs/client/client.h"
#include "programs/ctl/commands.h"

#define BUSY_PAUSE_NS (10 * MS)

/* With no flow, it only checks the rule. */
static int ask(const struct invocation *invocation, const char *flow, struct error *error)
{
    for (uint64_t start_ns = clock_now();; clock_sleep(BUSY_PAUSE_NS)) {
        json_t *request = client_request("follow", NULL);
        json_object_set_new(request, "rule", json_text(invocation->words[0]));
        if (flow)
            json_object_set_new(request, "flow", json_text(flow));
        json_t *answer = client_ask(invocation->socket, request, invocation->timeout_ns, error);
        bool is_busy = json_is_true(json_object_get(answer, "busy"));
        json_decref(answer);
        if (!is_busy)
            return answer ? 0 : -1;
        if (invocation->timeout_ns && clock_now() - start_ns > invocation->timeout_ns)
            return fail(error, "gpucapd has not got to the flows that wait to be followed");
    }
}

/* `*flow` stays NULL for an empty line, or an event that is no alert. The caller frees it. */
static int read_line(const char *line, char **flow, struct error *error)
{
    if (*line != '{') {
        *flow = *line ? text_copy(line) : NULL;
        return 0;
    }
    json_t *event = alert_parse(line, error);
    bool is_read = event && (alert_is_other_record(event) || (*flow = alert_flow(event, error)));
    json_decref(event);
    return is_read ? 0 : -1;
}

static int follow_input(const struct invocation *invocation, struct error *error)
{
    struct alert_lines lines = {.file = stdin};
    const char *line = "";
    int result = ask(invocation, NULL, error);
    for (int read; result == 0 && (read = alert_lines_next(&lines, &line, error));) {
        char *flow = NULL;
        if (read < 0 || read_line(line, &flow, error) ||
            (flow && flow_name_parse(flow, &(struct flow_name){0}, error)))
            log_warning("line %zu is skipped: %s", lines.number, error->text);
        else if (flow)
            result = ask(invocation, flow, error);
        free(flow);
    }
    free(lines.buffer);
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
