#include "base/event.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"

struct events *events_new(void)
{
    struct events *events = allocate(sizeof *events);
    pthread_mutex_init(&events->notice_lock, NULL);
    return events;
}

void events_notify(struct events *events, enum event_type type, uint64_t generation,
                   const char *rule, const char *format, ...)
{
    char message[2 * KIB];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    (type == EVENT_RELOAD || type == EVENT_PORT_RESUMED ? log_info : log_error)("%s", message);
    if (!events)
        return;

    pthread_mutex_lock(&events->notice_lock);
    struct event *event = event_reserve(&events->notices);
    if (event) {
        *event = (struct event){
            .type = type, .time_ns = clock_read(CLOCK_REALTIME), .generation = generation};
        TEXT_SET(event->rule, rule ? rule : "");
        TEXT_SET(event->message, message);
        event_commit(&events->notices);
    } else {
        counter_add(&events->crowded_out, 1);
    }
    pthread_mutex_unlock(&events->notice_lock);
}
