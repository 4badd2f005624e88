#include "service/event_log.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/log.h"
#include "base/signals.h"
#include "config/run_policy.h"
#include "events/journal.h"
#include "events/json.h"

/* How long an event waits to learn which file its packet went to. */
#define FILING_NS SECOND
#define PAUSE_NS (50 * MS)
/* At the end, for a reader that is slow but not stalled. */
#define FINISH_NS (5 * SECOND)

void event_log_init(struct event_log *event_log, const struct settings *settings)
{
    *event_log = (struct event_log){.settings = settings, .suppressed = must(json_object())};
}

int event_log_start(struct event_log *event_log, struct event_file *file, struct error *error)
{
    event_log->file = file;
    event_json_name_sensor(event_log->settings);
    return log_is_journal() && !(event_log->journal = event_journal_open(error)) ? -1 : 0;
}

void event_log_use_file(struct event_log *event_log, struct event_file *file)
{
    if (event_log->file) {
        line_queue_end(event_log->file->queue);
        event_log->file->next = event_log->former_files;
        event_log->former_files = event_log->file;
    }
    event_log->file = file;
}

/* Returns whether the file lacks events and does not say so. */
static bool drop_former_file(struct event_log *event_log, struct event_file **link)
{
    struct event_file *file = *link;
    struct line_queue_state state = line_queue_state(file->queue);
    *link = file->next;
    event_log->lost_earlier += state.lost + state.queued;
    if (state.queued)
        log_error("%s: gave up waiting for it to take the last %" PRIu64 " events", file->path,
                  state.queued);
    if (state.is_losing)
        log_error("%" PRIu64 " events in all are missing from %s", state.lost + state.queued,
                  file->path);
    event_file_free(file);
    return state.queued || state.is_losing;
}

void event_log_clear(struct event_log *event_log)
{
    event_log_use_file(event_log, NULL);
    while (event_log->former_files)
        drop_former_file(event_log, &event_log->former_files);
    if (event_log->journal)
        line_queue_free(event_log->journal);
    json_decref(event_log->suppressed);
    for (size_t i = 0; i < EVENT_LOG_RECENT; i++)
        free(event_log->recent[i]);
}

static void queue_for_file(struct event_log *event_log, const struct event *event, const char *line)
{
    struct event_file *file = event_log->file;
    counter_set(&file->generation, event->generation);
    if (line_queue_put(file->queue, line, strlen(line), event->type >= EVENT_SUPPRESSED))
        return;
    if (!event_log->is_overflowing)
        log_error("the events file %s is too far behind, so events are being lost", file->path);
    event_log->is_overflowing = true;
}

/* It takes over the JSON. */
static void tell(struct event_log *event_log, const struct event *event, json_t *json)
{
    char *line = json_line(json);
    if (event_log->file)
        queue_for_file(event_log, event, line);
    if (event_log->journal)
        event_journal_put(event_log->journal, event, line);
    control_tell(event_log->control, AUDIENCE_EVENTS, line, AUDIENCE_EVENTS);
    char **slot = &event_log->recent[event_log->count++ % EVENT_LOG_RECENT];
    free(*slot);
    *slot = line;
}

/* Returns false if the event must wait. */
static bool tell_with_file(struct event_log *event_log, struct pipeline *pipeline,
                           const struct event *event)
{
    char *capture = NULL;
    char *path = NULL;
    bool is_ready = event->type >= EVENT_SUPPRESSED || !event->filing.sink ||
                    pipeline_find_file(pipeline, event->filing, &capture, &path) ||
                    clock_now() - event->filing.raised_ns > FILING_NS;
    if (is_ready) {
        json_t *json = event_json(event, event_log->settings);
        if (capture)
            json_put(json, "capture", json_text(capture));
        if (path)
            json_put(json, "file", json_text(path));
        tell(event_log, event, json);
    }
    free(capture);
    free(path);
    return is_ready;
}

/* A file's reader may be a pager, and gets all the time that it wants until a stop. */
static bool must_wait_for(const struct event_log *event_log, struct line_queue *queue)
{
    return queue && run_policy_of(event_log->settings).is_blocking && !event_log->has_given_up &&
           !line_queue_await_room(queue, PAUSE_NS);
}

bool event_log_drain(struct event_log *event_log, struct pipeline *pipeline)
{
    struct events *events = pipeline_events(pipeline);
    for (int left = EVENT_RING; left; left--) {
        struct event_ring *ring =
            event_peek(&events->notices) ? &events->notices : &events->packets;
        const struct event *event = event_peek(ring);
        if (event && (must_wait_for(event_log, event_log->file ? event_log->file->queue : NULL) ||
                      must_wait_for(event_log, event_log->journal)))
            return true;
        if (!event || !tell_with_file(event_log, pipeline, event))
            return false;
        event_release(ring);
    }
    return true;
}

void event_log_flush(struct event_log *event_log)
{
    if (event_log->file)
        line_queue_flush(event_log->file->queue);
}

/* The caller frees it. NULL if all is well. */
static char *describe_trouble(const struct event_log *event_log, const struct event_file *file,
                              struct line_queue_state state)
{
    int failure = file->failure;
    if (failure)
        return text_format("cannot write the events file %s: %s", file->path, strerror(failure));
    if (state.is_losing)
        return text_format("the events file %s is too far behind, so events are being lost",
                           file->path);
    if (state.stalled_ns > LINE_QUEUE_STALL_NS && !run_policy_of(event_log->settings).is_blocking)
        return text_format("the events file %s has stalled, and %" PRIu64 " events wait for it",
                           file->path, state.queued);
    return NULL;
}

void event_log_report(struct event_log *event_log, struct pipeline *pipeline)
{
    struct events *events = pipeline_events(pipeline);
    uint64_t lost = 0;
    char *trouble = NULL;
    if (event_log->file) {
        struct line_queue_state state = line_queue_state(event_log->file->queue);
        event_log->is_overflowing &= state.is_losing;
        trouble = describe_trouble(event_log, event_log->file, state);
        lost += state.lost;
    }
    for (struct event_file **link = &event_log->former_files; *link;) {
        struct line_queue_state state = line_queue_state((*link)->queue);
        if (state.has_ended) {
            drop_former_file(event_log, link);
            continue;
        }
        trouble = trouble ? trouble : describe_trouble(event_log, *link, state);
        lost += state.lost;
        link = &(*link)->next;
    }
    pipeline_set_problem(pipeline, PROBLEM_EVENTS, trouble);
    free(trouble);
    if (events)
        counter_set(&events->unwritten, event_log->lost_earlier + lost);
}

void event_log_tell_suppressed(struct event_log *event_log, const struct stats *stats)
{
    for (const struct rule_stats *rule = stats->rules; rule < stats->rules + stats->rule_count;
         rule++) {
        uint64_t total = rule->counts[RULE_EVENTS_SUPPRESSED];
        uint64_t told =
            (uint64_t)json_integer_value(json_object_get(event_log->suppressed, rule->name));
        if (total == told)
            continue;
        /* A name that was out of use for long starts again from 0. */
        struct event event = {.type = EVENT_SUPPRESSED,
                              .time_ns = clock_read(CLOCK_REALTIME),
                              .generation = stats->generation,
                              .number = total > told ? total - told : total};
        TEXT_SET(event.rule, rule->name);
        json_put(event_log->suppressed, rule->name, json_count(total));
        if (event.number)
            tell(event_log, &event, event_json(&event, event_log->settings));
    }
}

static bool is_blocking(const struct event_log *event_log)
{
    return run_policy_of(event_log->settings).is_blocking && !signals_stop_requested();
}

static void await_end(const struct event_log *event_log, struct line_queue *queue)
{
    while (is_blocking(event_log) && !line_queue_await_end(queue, PAUSE_NS))
        clock_sleep(MS);
    line_queue_await_end(queue, FINISH_NS);
}

bool event_log_finish(struct event_log *event_log, struct pipeline *pipeline)
{
    struct stats stats;
    while (pipeline_events(pipeline) && event_log_drain(event_log, pipeline))
        event_log->has_given_up = !is_blocking(event_log);
    pipeline_stats(pipeline, &stats);
    event_log_tell_suppressed(event_log, &stats);
    event_log_use_file(event_log, NULL);
    bool is_sound = true;
    while (event_log->former_files) {
        await_end(event_log, event_log->former_files->queue);
        is_sound &= !drop_former_file(event_log, &event_log->former_files);
    }
    if (event_log->journal)
        await_end(event_log, event_log->journal);
    event_log_report(event_log, pipeline);
    /* A live service outlasts a loss that its file tells of. */
    bool is_lasting = run_policy_of(event_log->settings).is_lasting;
    return is_sound && (is_lasting || !event_log->lost_earlier);
}

void event_log_send_recent(const struct event_log *event_log, struct client *client)
{
    for (uint64_t n = event_log->count - MIN(event_log->count, EVENT_LOG_RECENT);
         n < event_log->count; n++)
        client_send(client, event_log->recent[n % EVENT_LOG_RECENT]);
}
