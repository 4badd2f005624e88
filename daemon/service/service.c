#include "service/service.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "base/signals.h"
#include "capture/store/place.h"
#include "service/metrics.h"

#define WATCH_NS (250 * MS)
#define REPORT_NS SECOND

int service_load(struct service *service, const char *path, const struct paths *inputs,
                 struct error *error)
{
    struct reloader *reloader = &service->reloader;
    *service = (struct service){.path = path};
    reloader->started_wall_ns = clock_read(CLOCK_REALTIME);
    reloader->loading =
        (struct loading){path, inputs, NULL, &reloader->files, metrics_check_address, false};
    reloader->loading.running = service->settings = settings_load(&reloader->loading, error);
    herald_init(&service->herald, service->settings);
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
    bool live = !settings->input;
    bool has_metrics = live && settings->metrics && *settings->metrics;
    int events_fd;
    /* The socket first: if another daemon has it, this one must not touch that one's captures. */
    if ((live && settings->control &&
         !(service->control = control_open(settings->control, service_answer, service, error))) ||
        herald_open_file(settings->events, &events_fd, error))
        return -1;
    herald_use_file(&service->herald, settings->events, events_fd);
    service->herald.control = service->control;
    place_claim_stdout(settings);
    if (!(reloader->pipeline = service->pipeline =
              pipeline_open(settings, &reloader->files, error)) ||
        (has_metrics &&
         !(service->metrics = metrics_start(settings->metrics, snapshot, service, error))) ||
        pipeline_start(service->pipeline, error))
        return -1;
    service->watching = live && settings->watch;
    watch_set(&service->watch, &reloader->files, reloader->started_wall_ns);
    service->started_ns = service->systemd.told_ns = clock_now();
    pipeline_announce(service->pipeline);
    systemd_ready(&service->systemd);
    return 0;
}

static void report(struct service *service)
{
    struct stats stats;
    pipeline_stats(service->pipeline, &stats);
    herald_tell_suppressed(&service->herald, &stats);
    systemd_tell_status(&service->systemd, &stats, service->reload_error);
    service->reported_ns = clock_now();
}

static char *accept_reload(struct service *service, uint64_t generation, double seconds)
{
    struct reloader *reloader = &service->reloader;
    herald_use_file(&service->herald, reloader->settings->events, reloader->events_fd);
    service->watching = reloader->settings->watch;
    events_notify(pipeline_events(service->pipeline), EVENT_RELOAD, generation, NULL,
                  "reloaded %s: generation %" PRIu64 " is live", service->path, generation);
    settings_free(reloader->settings);
    return json_line(json_pack("{sb so sf}", "ok", true, "generation", json_count(generation),
                               "seconds", seconds));
}

static char *reject_reload(struct service *service, uint64_t generation)
{
    struct reloader *reloader = &service->reloader;
    events_notify(pipeline_events(service->pipeline), EVENT_RELOAD_FAILED, generation, NULL,
                  "the reload failed, so generation %" PRIu64 " goes on: %s", generation,
                  reloader->error.text);
    log_quote(reloader->error.detail);
    service->reload_error = text_copy(reloader->error.text);
    /* The mend may be to a file that this attempt never reached. */
    paths_add_all(&reloader->files, &service->watch.files);
    return service_refusal(&reloader->error);
}

static void conclude_reload(struct service *service)
{
    struct reloader *reloader = &service->reloader;
    double seconds = (double)(clock_now() - reloader->started_ns) / SECOND;
    struct stats stats;
    reloader_join(reloader);
    pipeline_stats(service->pipeline, &stats);
    free(service->reload_error);
    service->reload_error = NULL;
    char *line = reloader->settings ? accept_reload(service, stats.generation, seconds)
                                    : reject_reload(service, stats.generation);
    watch_set(&service->watch, &reloader->files, reloader->started_wall_ns);
    /* So that a client that has its answer also finds the event. */
    herald_drain(&service->herald, service->pipeline);
    systemd_tell_status(&service->systemd, &stats, service->reload_error);
    control_tell(service->control, AUDIENCE_THIS_RELOAD, line, AUDIENCE_NONE);
    free(line);
}

static void tend_reloads(struct service *service)
{
    struct reloader *reloader = &service->reloader;
    if (reloader_is_busy(reloader) && reloader->done)
        conclude_reload(service);
    if (reloader_is_busy(reloader) || service->settings->input || signals_stop_requested())
        return;
    if (service->watching && clock_now() - service->watched_ns > WATCH_NS) {
        service->watched_ns = clock_now();
        service->reload_wanted |= watch_is_due(&service->watch);
    }
    if (!signals_take_reload() && !service->reload_wanted)
        return;
    /* A rule that is about to go would leave its count untold. */
    report(service);
    service->reload_wanted = false;
    control_tell(service->control, AUDIENCE_NEXT_RELOAD, NULL, AUDIENCE_THIS_RELOAD);
    reloader_start(reloader);
}

/* Returns false once the pipeline has ended. */
static bool turn(struct service *service)
{
    struct pollfd fds[1 + CONTROL_FDS] = {{.fd = pipeline_fd(service->pipeline), .events = POLLIN}};
    bool more_events = herald_drain(&service->herald, service->pipeline);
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
    if (reloader_is_busy(&service->reloader))
        conclude_reload(service);
    struct error stopped;
    fail(&stopped, "gpucapd has stopped");
    char *line = service_refusal(&stopped);
    control_tell(service->control, AUDIENCE_NEXT_RELOAD, line, AUDIENCE_NONE);
    free(line);

    enum status status = pipeline_finish(service->pipeline);
    errand_stop(&service->errand);
    while (herald_drain(&service->herald, service->pipeline))
        continue;
    report(service);
    return status;
}

void service_close(struct service *service)
{
    metrics_stop(service->metrics);
    pipeline_free(service->pipeline);
    control_close(service->control);
    herald_clear(&service->herald);
    paths_clear(&service->watch.files);
    paths_clear(&service->reloader.files);
    free(service->reload_error);
    settings_free(service->settings);
}
