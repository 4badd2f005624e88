/* Passes events on, as lines of JSON, to clients and to the queues of the events file and the
 * journal. Main thread only, and it never waits long. */
#pragma once

#include "events/file.h"
#include "pipeline/pipeline.h"
#include "service/control.h"

#define EVENT_LOG_RECENT 1000

struct event_log {
    const struct settings *settings; /* as they were at the start */
    struct control *control;
    struct line_queue *journal; /* these three may be NULL */
    struct event_file *file;
    struct event_file *former_files; /* that a reload has left, while they empty */
    uint64_t lost_earlier;           /* by files that are gone */
    bool is_overflowing;
    bool has_given_up;
    json_t *suppressed; /* each rule's total, as last told */
    uint64_t count;
    char *recent[EVENT_LOG_RECENT];
};

void event_log_init(struct event_log *event_log, const struct settings *settings);
void event_log_clear(struct event_log *event_log);

/* Takes over the first file, which may be NULL, and opens the journal if the log goes there. */
int event_log_start(struct event_log *event_log, struct event_file *file, struct error *error);

/* Takes over another file, or NULL, in place of the one before. */
void event_log_use_file(struct event_log *event_log, struct event_file *file);

/* Passes on a bounded number of events. Returns whether more are ready. When the packets come from
 * a file, events stay in the pipeline until the queues have room. */
bool event_log_drain(struct event_log *event_log, struct pipeline *pipeline);

/* Gives the events file a moment to take what is queued. */
void event_log_flush(struct event_log *event_log);

/* Brings the pipeline's count of lost events, and its problem with them, up to date. */
void event_log_report(struct event_log *event_log, struct pipeline *pipeline);

/* Tells how many events each rule has had held back since the last call. */
void event_log_tell_suppressed(struct event_log *event_log, const struct stats *stats);

/* Once the pipeline has finished: delivers the rest, unless that stalls. Returns false if events
 * were lost and the exit status is to say so. */
bool event_log_finish(struct event_log *event_log, struct pipeline *pipeline);

void event_log_send_recent(const struct event_log *event_log, struct client *client);
