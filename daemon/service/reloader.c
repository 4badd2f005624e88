#include "service/reloader.h"

#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/log.h"
#include "base/signals.h"
#include "capture/store/place.h"
#include "capture/upload/leftovers.h"
#include "config/run_policy.h"
#include "events/json.h"

#define WATCH_NS (250 * MS)
#define AGAIN_NS (20 * MS)
#define HELD_NS (60 * SECOND)
#define STOP_NS (5 * SECOND)
/* A file may be replaced more often than it can be loaded. */
#define SPOILED_MOST 2

static bool is_unsettled(struct reloader *reloader)
{
    reloader->unsettled =
        watch_find_unsettled(&reloader->watch, &reloader->files, reloader->spoiled >= SPOILED_MOST);
    return reloader->unsettled;
}

static struct settings *read_settings(struct reloader *reloader, struct error *error)
{
    paths_clear(&reloader->files);
    watch_begin(&reloader->watch);
    return settings_load(&reloader->loading, error);
}

/* After a spoiled reading. Returns whether another is worth trying. */
static bool await_writer(struct reloader *reloader, uint64_t deadline_ns)
{
    clock_sleep(AGAIN_NS);
    return writers_await(&reloader->watch.writers, reloader->unsettled, deadline_ns) &&
           (++reloader->spoiled <= SPOILED_MOST || clock_now() < deadline_ns) &&
           !signals_stop_requested();
}

struct settings *reloader_load(struct reloader *reloader, const char *path,
                               const struct paths *inputs, bool may_wait, struct error *error)
{
    uint64_t deadline_ns = clock_now() + (may_wait ? WRITER_PATIENCE_S * SECOND : 0);
    reloader->loading = (struct loading){path, inputs, NULL, &reloader->files, false};
    struct settings *settings = read_settings(reloader, error);
    while (is_unsettled(reloader) && await_writer(reloader, deadline_ns)) {
        settings_free(settings);
        settings = read_settings(reloader, error);
    }
    if (reloader->unsettled && (!settings || !may_wait))
        log_warning("%s is still being written, so it may be incomplete", reloader->unsettled);
    reloader->spoiled = 0;
    reloader->loading.running = settings;
    return settings;
}

/* The pipeline has read the lists, the kernels and the buffers. */
static int check_before_install(void *context, struct error *error)
{
    struct reloader *reloader = context;
    return reloader->is_quitting    ? fail(error, "the run is ending")
           : is_unsettled(reloader) ? fail(error, "%s is being written", reloader->unsettled)
                                    : 0;
}

static int open_events(struct reloader *reloader, const char *path)
{
    reloader->changes_events = strcmp(path ? path : "", reloader->events_path) != 0;
    if (!reloader->changes_events || !path)
        return 0;
    return (reloader->events = event_file_open(path, &reloader->error)) ? 0 : -1;
}

static void adopt(struct reloader *reloader, const struct settings *settings)
{
    settings_set_text(&reloader->events_path, settings->events ? settings->events : "");
    reloader->is_watching = settings->watch;
    event_json_name_sensor(settings);
    /* After a failure they all stay, since the mend may be to one that it never reached. */
    watch_keep_only(&reloader->watch, &reloader->files);
}

static enum reload_outcome try_to_reload(struct reloader *reloader)
{
    struct settings *settings = read_settings(reloader, &reloader->error);
    reloader->events = NULL;
    bool is_ready =
        !is_unsettled(reloader) && settings && open_events(reloader, settings->events) == 0;
    if (is_ready)
        place_claim_stdout(settings);
    bool is_live = is_ready && pipeline_reload(reloader->pipeline, settings, &reloader->files,
                                               &reloader->error) == 0;
    if (is_live) {
        adopt(reloader, settings);
        leftovers_warn_of_abandoned(settings);
    } else {
        event_file_free(reloader->events);
    }
    settings_free(settings);
    /* What is wrong with half a file says nothing about the whole. */
    return is_live ? RELOAD_DONE : is_unsettled(reloader) ? RELOAD_PUT_OFF : RELOAD_REFUSED;
}

static void note_held_up(struct reloader *reloader, const char *path)
{
    if (!reloader->held_since_ns) {
        reloader->held_since_ns = clock_now();
        log_info("%s is being written, so a reload waits for that to end", path);
    }
    if (reloader->has_complained || clock_now() - reloader->held_since_ns < HELD_NS)
        return;
    reloader->has_complained = true;
    pipeline_raise_problem(
        reloader->pipeline, PROBLEM_WRITER, EVENT_FILE_INCOMPLETE,
        "%s is still being written after a minute, so its changes are not loaded", path);
}

static enum reload_outcome reload(struct reloader *reloader)
{
    enum reload_outcome outcome = try_to_reload(reloader);
    if (outcome == RELOAD_PUT_OFF && !reloader->was_asked_for) {
        reloader->spoiled++;
        note_held_up(reloader, reloader->unsettled);
        return outcome;
    }
    uint64_t deadline_ns = clock_now() + WRITER_PATIENCE_S * SECOND;
    while (outcome == RELOAD_PUT_OFF && await_writer(reloader, deadline_ns))
        outcome = try_to_reload(reloader);
    if (outcome == RELOAD_PUT_OFF)
        fail(&reloader->error,
             "%s is still being written after %d s; reload once its writer has closed it",
             reloader->unsettled, WRITER_PATIENCE_S);
    reloader->spoiled = 0;
    reloader->held_since_ns = 0;
    if (outcome != RELOAD_DONE)
        return RELOAD_REFUSED;
    reloader->has_complained = false;
    pipeline_set_problem(reloader->pipeline, PROBLEM_WRITER, NULL);
    return outcome;
}

static void look(struct reloader *reloader)
{
    const char *awaited = NULL;
    writers_update(&reloader->watch.writers);
    if (reloader->is_watching && watch_is_due(&reloader->watch, &awaited)) {
        reloader->is_due = true;
        eventfd_write(pipeline_fd(reloader->pipeline), 1);
    } else if (awaited) {
        note_held_up(reloader, awaited);
    }
}

static void *run(void *argument)
{
    struct reloader *reloader = argument;
    for (;;) {
        uint32_t ticket = doorbell_ticket(&reloader->doorbell);
        if (atomic_exchange(&reloader->is_ordered, false)) {
            reloader->is_due = false;
            reloader->outcome = reload(reloader);
            reloader->done = true;
            eventfd_write(pipeline_fd(reloader->pipeline), 1);
        } else if (reloader->is_quitting) {
            return NULL;
        } else if (!reloader->is_due) {
            look(reloader);
        }
        doorbell_wait(&reloader->doorbell, ticket, 0, reloader->is_quitting ? 0 : WATCH_NS);
    }
}

int reloader_start(struct reloader *reloader, struct pipeline *pipeline, struct error *error)
{
    const struct settings *settings = reloader->loading.running;
    reloader->pipeline = pipeline;
    bool was_whole = !is_unsettled(reloader);
    bool is_lasting = run_policy_of(settings).is_lasting;
    if (!was_whole && !is_lasting)
        log_warning("%s is still being written, so it may be incomplete", reloader->unsettled);
    if (!is_lasting)
        return 0;
    if (!was_whole)
        pipeline_raise_problem(pipeline, PROBLEM_WRITER, EVENT_FILE_INCOMPLETE,
                               "%s is still being written, so it is loaded again once it is closed",
                               reloader->unsettled);
    adopt(reloader, settings);
    reloader->has_complained = !was_whole;
    reloader->is_watching |= !was_whole;
    pipeline_set_reload_check(pipeline, check_before_install, reloader);
    return thread_start(&reloader->thread, "reload", run, reloader, error);
}

void reloader_order(struct reloader *reloader, bool was_asked_for)
{
    reloader->started_ns = clock_now();
    reloader->was_asked_for = was_asked_for;
    reloader->done = false;
    reloader->is_ordered = true;
    doorbell_ring(&reloader->doorbell);
}

bool reloader_stop(struct reloader *reloader)
{
    reloader->is_quitting = true;
    doorbell_ring(&reloader->doorbell);
    return thread_join_within(&reloader->thread, STOP_NS);
}

void reloader_clear(struct reloader *reloader)
{
    watch_clear(&reloader->watch);
    paths_clear(&reloader->files);
    free(reloader->events_path);
}
