/* What an event looks like to users. Any thread. */
#pragma once

#include <jansson.h>

#include "base/event.h"
#include "config/settings.h"

extern const char *const event_type_names[EVENT_TYPE_COUNT];

/* `settings` has the ports' names. The caller releases it. */
json_t *event_json(const struct event *event, const struct settings *settings);

/* The line that stands in for events that were lost. The caller frees it. */
char *event_loss_line(uint64_t generation, uint64_t count);

/* Before any event is told, and at each reload. */
void event_json_name_sensor(const struct settings *settings);
