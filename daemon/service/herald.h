/* Makes events into lines of JSON, for the events file, the journal and clients. Main thread only.
 */
#pragma once

#include "base/event.h"
#include "pipeline/pipeline.h"
#include "service/control.h"

#define HERALD_RECENT 1000

struct herald {
    const struct settings *settings; /* for the ports' names */
    struct control *control;
    bool to_journal;
    int fd; /* of the events file, or -1 */
    char *path;
    uint64_t unwritten; /* events that the file has not taken, since it last took one */
    json_t *suppressed; /* each rule's total, as last told */
    uint64_t count;
    char *recent[HERALD_RECENT];
};

void herald_init(struct herald *herald, const struct settings *settings);
void herald_clear(struct herald *herald);

/* Any thread. `*fd` gets -1 if `path` is NULL. */
int herald_open_file(const char *path, int *fd, struct error *error);

/* Takes over the descriptor, in place of the one before. */
void herald_use_file(struct herald *herald, const char *path, int fd);

/* Passes on a bounded number of events. Returns whether more are ready. */
bool herald_drain(struct herald *herald, struct pipeline *pipeline);

/* Tells how many events each rule has had held back since the last call. */
void herald_tell_suppressed(struct herald *herald, const struct stats *stats);

void herald_send_recent(const struct herald *herald, struct client *client);
