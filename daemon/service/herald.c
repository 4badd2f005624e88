#include "service/herald.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/log.h"
#include "base/signals.h"
#include "events/journal.h"
#include "events/json.h"

/* How long an event waits to learn which file its packet went to. */
#define FILING_NS SECOND
#define PAUSE_NS (50 * MS)
/* At the end, for a reader that is slow but not stalled. */
#define FINISH_NS (5 * SECOND)

void herald_init(struct herald *herald, const struct settings *settings)
{
    *herald = (struct herald){.settings = settings, .suppressed = must(json_object())};
}

int herald_start(struct herald *herald, struct event_file *file, struct error *error)
{
    herald->file = file;
    return log_is_journal() && !(herald->journal = event_journal_open(error)) ? -1 : 0;
}

void herald_use_file(struct herald *herald, struct event_file *file)
{
    if (herald->file) {
        line_queue_end(herald->file->queue);
        herald->file->next = herald->former_files;
        herald->former_files = herald->file;
    }
    herald->file = file;
}

/* Returns whether the file lacks events and does not say so. */
static bool drop_former_file(struct herald *herald, struct event_file **link)
{
    struct event_file *file = *link;
    struct line_queue_state state = line_queue_state(file->queue);
    *link = file->next;
    herald->lost_earlier += state.lost + state.queued;
    if (state.queued)
        log_error("%s: gave up waiting for it to take the last %" PRIu64 " events", file->path,
                  state.queued);
    if (state.is_losing)
        log_error("%" PRIu64 " events in all are missing from %s", state.lost + state.queued,
                  file->path);
    event_file_free(file);
    return state.queued || state.is_losing;
}

void herald_clear(struct herald *herald)
{
    herald_use_file(herald, NULL);
    while (herald->former_files)
        drop_former_file(herald, &herald->former_files);
    if (herald->journal)
        line_queue_free(herald->journal);
    json_decref(herald->suppressed);
    for (size_t i = 0; i < HERALD_RECENT; i++)
        free(herald->recent[i]);
}

static void queue_for_file(struct herald *herald, const struct event *event, const char *line)
{
    struct event_file *file = herald->file;
    counter_set(&file->generation, event->generation);
    if (line_queue_put(file->queue, line, strlen(line), event->type >= EVENT_SUPPRESSED))
        return;
    if (!herald->is_overflowing)
        log_error("the events file %s is too far behind, so events are being lost", file->path);
    herald->is_overflowing = true;
}

/* It takes over the JSON. */
static void tell(struct herald *herald, const struct event *event, json_t *json)
{
    char *line = json_line(json);
    if (herald->file)
        queue_for_file(herald, event, line);
    if (herald->journal)
        event_journal_put(herald->journal, event, line);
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
        json_t *json = event_json(event, herald->settings);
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

/* A file's reader may be a pager, and gets all the time that it wants until a stop. */
static bool must_wait_for(const struct herald *herald, struct line_queue *queue)
{
    return queue && herald->settings->input && !herald->has_given_up &&
           !line_queue_await_room(queue, PAUSE_NS);
}

bool herald_drain(struct herald *herald, struct pipeline *pipeline)
{
    struct events *events = pipeline_events(pipeline);
    for (int left = EVENT_RING; left; left--) {
        struct event_ring *ring =
            event_peek(&events->notices) ? &events->notices : &events->packets;
        const struct event *event = event_peek(ring);
        if (event && (must_wait_for(herald, herald->file ? herald->file->queue : NULL) ||
                      must_wait_for(herald, herald->journal)))
            return true;
        if (!event || !tell_with_file(herald, pipeline, event))
            return false;
        event_release(ring);
    }
    return true;
}

void herald_flush(struct herald *herald)
{
    if (herald->file)
        line_queue_flush(herald->file->queue);
}

/* The caller frees it. NULL if all is well. */
static char *describe_trouble(const struct herald *herald, const struct event_file *file,
                              struct line_queue_state state)
{
    int failure = file->failure;
    if (failure)
        return text_format("cannot write the events file %s: %s", file->path, strerror(failure));
    if (state.is_losing)
        return text_format("the events file %s is too far behind, so events are being lost",
                           file->path);
    if (state.stalled_ns > LINE_QUEUE_STALL_NS && !herald->settings->input)
        return text_format("the events file %s has stalled, and %" PRIu64 " events wait for it",
                           file->path, state.queued);
    return NULL;
}

void herald_report(struct herald *herald, struct pipeline *pipeline)
{
    struct events *events = pipeline_events(pipeline);
    uint64_t lost = 0;
    char *trouble = NULL;
    if (herald->file) {
        struct line_queue_state state = line_queue_state(herald->file->queue);
        herald->is_overflowing &= state.is_losing;
        trouble = describe_trouble(herald, herald->file, state);
        lost += state.lost;
    }
    for (struct event_file **link = &herald->former_files; *link;) {
        struct line_queue_state state = line_queue_state((*link)->queue);
        if (state.has_ended) {
            drop_former_file(herald, link);
            continue;
        }
        trouble = trouble ? trouble : describe_trouble(herald, *link, state);
        lost += state.lost;
        link = &(*link)->next;
    }
    pipeline_set_problem(pipeline, PROBLEM_EVENTS, trouble);
    free(trouble);
    if (events)
        counter_set(&events->unwritten, herald->lost_earlier + lost);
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
            tell(herald, &event, event_json(&event, herald->settings));
    }
}

static bool is_patient(const struct herald *herald)
{
    return herald->settings->input && !signals_stop_requested();
}

static void await_end(const struct herald *herald, struct line_queue *queue)
{
    while (is_patient(herald) && !line_queue_await_end(queue, PAUSE_NS))
        clock_sleep(MS);
    line_queue_await_end(queue, FINISH_NS);
}

bool herald_finish(struct herald *herald, struct pipeline *pipeline)
{
    struct stats stats;
    while (pipeline_events(pipeline) && herald_drain(herald, pipeline))
        herald->has_given_up = !is_patient(herald);
    pipeline_stats(pipeline, &stats);
    herald_tell_suppressed(herald, &stats);
    herald_use_file(herald, NULL);
    bool is_sound = true;
    while (herald->former_files) {
        await_end(herald, herald->former_files->queue);
        is_sound &= !drop_former_file(herald, &herald->former_files);
    }
    if (herald->journal)
        await_end(herald, herald->journal);
    herald_report(herald, pipeline);
    /* A live service outlasts a loss that its file tells of. */
    bool is_lasting = herald->settings->service && !herald->settings->input;
    return is_sound && (is_lasting || !herald->lost_earlier);
}

void herald_send_recent(const struct herald *herald, struct client *client)
{
    for (uint64_t n = herald->count - MIN(herald->count, HERALD_RECENT); n < herald->count; n++)
        client_send(client, herald->recent[n % HERALD_RECENT]);
}
