/* Passes events on, as lines of JSON, to clients and to the queues of the events file and the
 * journal. Main thread only, and it never waits long. */
#pragma once

#include "events/file.h"
#include "pipeline/pipeline.h"
#include "service/control.h"

#define HERALD_RECENT 1000

struct herald {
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
    char *recent[HERALD_RECENT];
};

void herald_init(struct herald *herald, const struct settings *settings);
void herald_clear(struct herald *herald);

/* Takes over the first file, which may be NULL, and opens the journal if the log goes there. */
int herald_start(struct herald *herald, struct event_file *file, struct error *error);

/* Takes over another file, or NULL, in place of the one before. */
void herald_use_file(struct herald *herald, struct event_file *file);

/* Passes on a bounded number of events. Returns whether more are ready. When the packets come from
 * a file, events stay in the pipeline until the queues have room. */
bool herald_drain(struct herald *herald, struct pipeline *pipeline);

/* Gives the events file a moment to take what is queued. */
void herald_flush(struct herald *herald);

/* Brings the pipeline's count of lost events, and its problem with them, up to date. */
void herald_report(struct herald *herald, struct pipeline *pipeline);

/* Tells how many events each rule has had held back since the last call. */
void herald_tell_suppressed(struct herald *herald, const struct stats *stats);

/* Once the pipeline has finished: delivers the rest, unless that stalls. Returns false if events
 * were lost and the exit status is to say so. */
bool herald_finish(struct herald *herald, struct pipeline *pipeline);

void herald_send_recent(const struct herald *herald, struct client *client);
