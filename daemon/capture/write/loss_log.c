#include "capture/write/loss_log.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"

static void count_early(const struct supply *supply, uint64_t counts[EARLY_CAUSES])
{
    const struct interfaces *interfaces = supply->interfaces;
    counts[EARLY_MISSED] = counts[EARLY_DROPPED] = 0;
    counts[EARLY_UNJUDGED] = supply->ports ? counter_get(&interfaces->unjudged) : 0;
    for (uint64_t ports = supply->ports; ports;) {
        const struct interface *port = &interfaces->items[take_lowest_bit(&ports)];
        uint64_t missed = counter_get(&port->missed);
        counts[EARLY_MISSED] += missed == (uint64_t)COUNT_UNKNOWN ? 0 : missed;
        counts[EARLY_DROPPED] += counter_get(&port->dropped);
    }
}

void loss_log_open(struct loss_log *log, const struct capture_settings *capture,
                   const struct supply *supply, const struct sink *sink)
{
    *log = (struct loss_log){capture, *supply, sink, PTHREAD_MUTEX_INITIALIZER,
                             .saving = PTHREAD_MUTEX_INITIALIZER};
    log->marks_ns[0] = log->marks_ns[1] = clock_read(CLOCK_REALTIME);
    count_early(supply, log->early);
    /* The file takes its room now. */
    disk_guard_save_losses(&log->guard, capture, &log->unsaved);
}

void loss_log_clear(struct loss_log *log)
{
    disk_guard_clear(&log->guard);
}

static void add_period(struct loss_log *log, struct loss_period period)
{
    pthread_mutex_lock(&log->lock);
    uint64_t from_ns = counter_get(&log->unsaved_from_ns);
    counter_set(&log->unsaved_from_ns, from_ns ? MIN(from_ns, period.first_ns) : period.first_ns);
    losses_add(&log->unsaved, period);
    pthread_mutex_unlock(&log->lock);
}

void loss_log_add(struct loss_log *log, const char *cause, struct time_range lost)
{
    if (!log->capture || !lost.count)
        return;
    /* pcap would have cut the time so. */
    struct loss_period period = {lost.first_ns - lost.first_ns % US, lost.last_ns,
                                 .count = lost.count};
    TEXT_SET(period.cause, cause);
    add_period(log, period);
}

static bool has_path(const struct capture_settings *capture, const char *path)
{
    for (size_t i = 0; i < capture_path_count(capture); i++)
        if (strcmp(capture_path(capture, i), path) == 0)
            return true;
    return false;
}

void loss_log_succeed(struct loss_log *log, const struct loss_log *earlier)
{
    if (!log->capture || !earlier->capture)
        return;
    bool has_moved = false;
    for (size_t i = 0; i < capture_path_count(earlier->capture); i++)
        has_moved |= !has_path(log->capture, capture_path(earlier->capture, i));
    if (has_moved)
        add_period(log, (struct loss_period){1, clock_read(CLOCK_REALTIME), .cause = LOSS_MOVED});
}

void loss_log_refuse(struct loss_log *log, struct time_range refused)
{
    if (log->capture && log->refused.count) {
        uint64_t count = counter_get(&log->sink->lost[LOSS_QUEUE_FULL]);
        log->refused.count = count - log->dated_count;
        time_range_add(&log->unposted, log->refused);
        log->dated_count = count;
    }
    log->refused = refused;
}

void loss_log_post(struct loss_log *log)
{
    loss_log_refuse(log, (struct time_range){0});
    if (!log->unposted.count || log->is_posted)
        return;
    log->posted = log->unposted;
    log->is_posted = true;
    log->unposted = (struct time_range){0};
}

/* These have no times, and their counts come a little late. So they are dated from the older mark.
 */
static void add_early(struct loss_log *log)
{
    static const char *const causes[] = {"missed", "dropped", "unjudged"};
    uint64_t now_ns = clock_read(CLOCK_REALTIME);
    uint64_t counts[EARLY_CAUSES];
    count_early(&log->supply, counts);
    for (size_t i = 0; i < EARLY_CAUSES; i++) {
        loss_log_add(log, causes[i],
                     (struct time_range){counts[i] - MIN(log->early[i], counts[i]),
                                         MIN(log->marks_ns[0], now_ns), now_ns});
        log->early[i] = counts[i];
    }
    if (now_ns - log->marks_ns[1] > SECOND) {
        log->marks_ns[0] = log->marks_ns[1];
        log->marks_ns[1] = now_ns;
    }
}

static void save(struct loss_log *log)
{
    if (log->is_posted) {
        loss_log_add(log, loss_names[LOSS_QUEUE_FULL], log->posted);
        log->is_posted = false;
    }
    add_early(log);
    pthread_mutex_lock(&log->lock);
    struct losses taken = log->unsaved;
    log->unsaved.count = 0;
    pthread_mutex_unlock(&log->lock);
    if (!taken.count)
        return;
    bool is_saved = disk_guard_save_losses(&log->guard, log->capture, &taken);
    if (!is_saved && !log->has_warned)
        log_warning("cannot yet record the losses of capture \"%s\" for extractions: %m",
                    log->capture->name);
    log->has_warned |= !is_saved;
    pthread_mutex_lock(&log->lock);
    for (size_t i = 0; !is_saved && i < taken.count; i++)
        losses_add(&log->unsaved, taken.periods[i]);
    uint64_t from_ns = UINT64_MAX;
    for (size_t i = 0; i < log->unsaved.count; i++)
        from_ns = MIN(from_ns, log->unsaved.periods[i].first_ns);
    counter_set(&log->unsaved_from_ns, log->unsaved.count ? from_ns : 0);
    pthread_mutex_unlock(&log->lock);
}

void loss_log_save(struct loss_log *log)
{
    if (!log->capture || pthread_mutex_trylock(&log->saving))
        return;
    save(log);
    pthread_mutex_unlock(&log->saving);
}

/* What a stop leaves in the history's queue, or could not commit. */
static struct time_range find_abandoned(const struct sink *sink)
{
    uint64_t now_ns = clock_read(CLOCK_REALTIME);
    uint64_t delayed_ns = counter_get(&sink->delayed_from_ns);
    return (struct time_range){counter_get(&sink->addressed) - counter_get(&sink->taken) -
                                   counter_get(&sink->joined) -
                                   counter_get(&sink->lost[LOSS_QUEUE_FULL]),
                               delayed_ns ? delayed_ns : now_ns, now_ns};
}

void loss_log_close(struct loss_log *log)
{
    if (!log->capture)
        return;
    pthread_mutex_lock(&log->saving);
    loss_log_refuse(log, (struct time_range){0});
    loss_log_add(log, loss_names[LOSS_QUEUE_FULL], log->unposted);
    loss_log_add(log, loss_names[LOSS_SHUTDOWN], find_abandoned(log->sink));
    save(log);
    pthread_mutex_unlock(&log->saving);
}
