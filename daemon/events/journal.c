#include "events/journal.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <syslog.h>
#include <systemd/sd-journal.h>

#include "events/file.h"
#include "events/json.h"

/* An entry is queued as its type, its rule and its line, with a NUL after each of the first two. */
static bool send_entry(void *unused, const char *type, size_t size)
{
    const char *rule = type + strlen(type) + 1;
    const char *line = rule + strlen(rule) + 1;
    int length = (int)(type + size - line) - 1;
    char *json = must(strndup(line, (size_t)length));
    (void)unused;
    int result =
        sd_journal_send("MESSAGE=event: %s", json, "PRIORITY=%d", LOG_NOTICE,
                        "SYSLOG_IDENTIFIER=%s", program_invocation_short_name, "GPUCAP_EVENT=%s",
                        type, "GPUCAP_RULE=%s", rule, "GPUCAP_JSON=%s", json, NULL);
    free(json);
    return result == 0;
}

static bool send_loss(void *unused, uint64_t count)
{
    (void)unused;
    return sd_journal_send("MESSAGE=%" PRIu64 " events are missing from the journal", count,
                           "PRIORITY=%d", LOG_WARNING, "SYSLOG_IDENTIFIER=%s",
                           program_invocation_short_name, "GPUCAP_EVENT=%s",
                           event_type_names[EVENT_EVENTS_LOST], NULL) == 0;
}

struct line_queue *event_journal_open(struct error *error)
{
    return line_queue_open("journal", EVENT_QUEUE_BYTES,
                           (struct line_sink){.write = send_entry, .write_loss = send_loss}, error);
}

void event_journal_put(struct line_queue *journal, const struct event *event, const char *line)
{
    const char *type = event_type_names[event->type];
    char *entry = text_format("%s%c%s%c%s", type, 0, event->rule, 0, line);
    line_queue_put(journal, entry, strlen(type) + strlen(event->rule) + 2 + strlen(line),
                   event->type >= EVENT_SUPPRESSED);
    free(entry);
}
