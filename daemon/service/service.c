#include "service/service.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "base/signals.h"
#include "capture/store/place.h"
#include "capture/upload/leftovers.h"
#include "config/run_policy.h"
#include "service/metrics.h"

#define REPORT_NS SECOND

int service_load(struct service *service, const char *path, const struct paths *inputs,
                 bool is_check, struct error *error)
{
    *service = (struct service){.path = path};
    service->settings = reloader_load(&service->reloader, path, inputs, !is_check, error);
    event_log_init(&service->event_log, service->settings);
    return service->settings ? 0 : -1;
}

static json_t *snapshot(void *context)
{
    struct service *service = context;
    struct stats stats;
    pipeline_stats(service->pipeline, &stats);
    return stats_json(&stats);
}

int service_start(struct service *service, struct error *error)
{
    struct settings *settings = service->settings;
    struct reloader *reloader = &service->reloader;
    bool is_lasting = run_policy_of(settings).is_lasting;
    bool has_metrics = is_lasting && settings->metrics && *settings->metrics;
    struct event_file *events = NULL;
    /* The socket first: if another daemon has it, this one must not touch that one's captures. */
    if ((is_lasting && settings->control &&
         !(service->control = control_open(settings->control, service_answer, service, error))) ||
        (settings->events && !(events = event_file_open(settings->events, error))) ||
        event_log_start(&service->event_log, events, error))
        return -1;
    service->event_log.control = service->control;
    place_claim_stdout(settings);
    if (!(service->pipeline = pipeline_open(settings, &reloader->files, error)) ||
        (has_metrics &&
         !(service->metrics = metrics_start(settings->metrics, snapshot, service, error))) ||
        reloader_start(reloader, service->pipeline, error) ||
        pipeline_start(service->pipeline, error))
        return -1;
    if (is_lasting)
        pipeline_tell_of_empty_lists(service->pipeline);
    leftovers_warn_of_abandoned(settings);
    service->started_ns = service->systemd.told_ns = clock_now();
    pipeline_announce(service->pipeline);
    systemd_ready(&service->systemd);
    return 0;
}

static void report(struct service *service)
{
    struct stats stats;
    event_log_report(&service->event_log, service->pipeline);
    pipeline_stats(service->pipeline, &stats);
    event_log_tell_suppressed(&service->event_log, &stats);
    systemd_tell_status(&service->systemd, &stats);
    service->reported_ns = clock_now();
}

static char *accept_reload(struct service *service, uint64_t generation, double seconds)
{
    struct reloader *reloader = &service->reloader;
    if (reloader->changes_events)
        event_log_use_file(&service->event_log, reloader->events);
    pipeline_set_problem(service->pipeline, PROBLEM_RELOAD, NULL);
    events_notify(pipeline_events(service->pipeline), EVENT_RELOAD, generation, NULL,
                  "reloaded %s: generation %" PRIu64 " is live", service->path, generation);
    pipeline_tell_of_empty_lists(service->pipeline);
    return json_line(json_pack("{sb so sf}", "ok", true, "generation", json_count(generation),
                               "seconds", seconds));
}

static char *reject_reload(struct service *service, uint64_t generation)
{
    struct reloader *reloader = &service->reloader;
    pipeline_raise_problem(service->pipeline, PROBLEM_RELOAD, EVENT_RELOAD_FAILED,
                           "the reload failed, so generation %" PRIu64 " goes on: %s", generation,
                           reloader->error.text);
    log_quote(reloader->error.detail);
    service->reload_error = text_copy(reloader->error.text);
    return service_refusal(&reloader->error);
}

static void conclude_reload(struct service *service)
{
    struct reloader *reloader = &service->reloader;
    double seconds = (double)(clock_now() - reloader->started_ns) / SECOND;
    struct stats stats;
    reloader->started_ns = 0;
    if (reloader->outcome == RELOAD_PUT_OFF)
        return;
    bool is_live = reloader->outcome == RELOAD_DONE;
    pipeline_stats(service->pipeline, &stats);
    free(service->reload_error);
    service->reload_error = NULL;
    char *line = is_live ? accept_reload(service, stats.generation, seconds)
                         : reject_reload(service, stats.generation);
    pipeline_count_reload(service->pipeline, is_live);
    /* So that a client that has its answer also finds the event. */
    event_log_drain(&service->event_log, service->pipeline);
    event_log_flush(&service->event_log);
    report(service);
    control_tell(service->control, AUDIENCE_THIS_RELOAD, line, AUDIENCE_NONE);
    free(line);
}

static void tend_reloads(struct service *service)
{
    struct reloader *reloader = &service->reloader;
    if (reloader_is_busy(reloader) && reloader->done)
        conclude_reload(service);
    if (reloader_is_busy(reloader) || !run_policy_of(service->settings).is_lasting ||
        signals_stop_requested())
        return;
    bool is_asked_for = signals_take_reload() || service->reload_wanted;
    if (!is_asked_for && !reloader->is_due)
        return;
    /* A rule that is about to go would leave its count untold. */
    report(service);
    service->reload_wanted = false;
    control_tell(service->control, AUDIENCE_NEXT_RELOAD, NULL, AUDIENCE_THIS_RELOAD);
    reloader_order(reloader, is_asked_for);
}

/* Returns false once the pipeline has ended. */
static bool turn(struct service *service)
{
    struct pollfd fds[1 + CONTROL_FDS] = {{.fd = pipeline_fd(service->pipeline), .events = POLLIN}};
    bool more_events = event_log_drain(&service->event_log, service->pipeline);
    poll(fds, 1 + control_fds(service->control, fds + 1),
         more_events ? 0 : pipeline_pause_ms(service->pipeline));
    bool running = pipeline_look(service->pipeline);
    control_serve(service->control);
    control_resume(service->control, AUDIENCE_ROTATION, service_finish_rotation);
    control_resume(service->control, AUDIENCE_BUFFER, service_answer);
    tend_reloads(service);
    if (signals_stop_requested())
        systemd_stopping(&service->systemd);
    systemd_feed(&service->systemd, service->pipeline);
    if (clock_now() - service->reported_ns > REPORT_NS)
        report(service);
    return running;
}

enum status service_run(struct service *service)
{
    while (turn(service))
        continue;
    systemd_stopping(&service->systemd);
    signals_set_patience(PATIENCE_NONE);
    service->is_stuck = !reloader_stop(&service->reloader);
    if (service->is_stuck)
        log_warning("gave up waiting for a reload to end");
    else if (reloader_is_busy(&service->reloader))
        conclude_reload(service);
    struct error stopped;
    fail(&stopped, "gpucapd has stopped");
    char *line = service_refusal(&stopped);
    control_tell(service->control, AUDIENCE_THIS_RELOAD, line, AUDIENCE_NONE);
    control_tell(service->control, AUDIENCE_NEXT_RELOAD, line, AUDIENCE_NONE);
    free(line);

    enum status status = pipeline_finish(service->pipeline);
    buffer_request_stop(&service->buffer_request);
    return event_log_finish(&service->event_log, service->pipeline) ? status : STATUS_FAILURE;
}

void service_close(struct service *service)
{
    service->is_stuck |= !reloader_stop(&service->reloader);
    metrics_stop(service->metrics);
    if (!service->is_stuck)
        pipeline_free(service->pipeline);
    control_close(service->control);
    event_log_clear(&service->event_log);
    free(service->reload_error);
    if (service->is_stuck)
        return;
    reloader_clear(&service->reloader);
    settings_free(service->settings);
}
