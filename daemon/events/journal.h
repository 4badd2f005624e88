/* Events as entries of systemd's journal, which stalls when its disk does. */
#pragma once

#include "base/event.h"
#include "base/line_queue.h"

/* Returns NULL on failure. */
struct line_queue *event_journal_open(struct error *error);

/* `line` is the event's JSON. */
void event_journal_put(struct line_queue *journal, const struct event *event, const char *line);
