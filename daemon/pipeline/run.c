/* Runs a pipeline from the main thread: starts it, watches it, and brings it to an end. */
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>

#include "base/log.h"
#include "base/no_fork.h"
#include "base/signals.h"
#include "config/run_policy.h"
#include "pipeline/parts.h"
#include "port/placement.h"
#include "port/watch.h"

#define WATCH_MS 50
/* For the datapath and the worker. */
#define SPARED_CORES 2
#define COUNT_NS (200 * MS)
/* At the end, sinks that have not moved for this long are given up. */
#define STUCK_NS (5 * SECOND)
/* After a signal or a failure, everything is given up after this long. */
#define DRAIN_NS (7 * SECOND)
/* A service may first have to find a kernel that hangs, and start workers on a busy GPU. systemd
 * waits for 30 s. */
#define DRAIN_MOST_NS (25 * SECOND)
/* Finding the kernel that hangs takes a timeout or two on top of this. */
#define RECOVERY_NS (30 * SECOND)

/* A queue may be pinned to a core that the other threads cannot use anyway. */
static unsigned count_queues_on_our_cores(const struct pipeline *pipeline)
{
    cpu_set_t ours;
    unsigned count = 0;
    if (sched_getaffinity(0, sizeof ours, &ours))
        return pipeline->inputs.queue_count;
    for (unsigned i = 0; i < pipeline->inputs.queue_count; i++) {
        const struct receiver *receiver = &pipeline->receivers[i];
        const struct port_settings *port = &pipeline->settings->ports[receiver->input->port];
        count +=
            receiver->queue >= port->core_count || CPU_ISSET(port->cores[receiver->queue], &ours);
    }
    return count;
}

static int take_core(const struct receiver *receiver, struct error *error)
{
    const struct settings *settings = receiver->pipeline->settings;
    const struct port_settings *port = &settings->ports[receiver->input->port];
    if (settings->input)
        return 0;
    /* The other threads' work can wait in the arena, but they must have cores left. */
    if (receiver->input->source->is_urgent &&
        2 * count_queues_on_our_cores(receiver->pipeline) <= thread_core_count())
        thread_go_first();
    placement_move_thread(port);
    if (receiver->queue >= port->core_count || thread_pin(port->cores[receiver->queue], error) == 0)
        return 0;
    return fail_within(error, "%s", port->name);
}

static void fill_rx_ring(void *argument)
{
    struct receiver *receiver = argument;
    struct source *source = receiver->input->source;
    if (take_core(receiver, &receiver->error) ||
        source->ops->receive(source, receiver->queue, receiver->rx_ring,
                             &receiver->pipeline->stopping, &receiver->error))
        receiver->failed = true;
    rx_ring_end(receiver->rx_ring);
}

/* A file's thread forks, when it meets a new link type. */
static void *receive(void *argument)
{
    const struct receiver *receiver = argument;
    if (receiver->pipeline->settings->input)
        fill_rx_ring(argument);
    else
        no_fork_call(fill_rx_ring, argument);
    return NULL;
}

static unsigned spare_cores(const struct pipeline *pipeline)
{
    if (!run_policy_of(pipeline->settings).has_helpers)
        return 0;
    unsigned cores = thread_core_count();
    /* A worker that polls leaves nothing of its core to the main thread and to Linux. */
    unsigned spared = SPARED_CORES + (pipeline->settings->idle == IDLE_POLL);
    return cores - MIN(cores, spared + count_queues_on_our_cores(pipeline));
}

int pipeline_start(struct pipeline *pipeline, struct error *error)
{
    pipeline->spare_cores = spare_cores(pipeline);
    if (thread_pool_start(&pipeline->thread_pool, "helper", pipeline->spare_cores, error) ||
        supervisor_start(&pipeline->supervisor, error) ||
        datapath_start(&pipeline->datapath, error))
        return -1;
    signals_set_patience(PATIENCE_FULL);
    pipeline->started_ns = pipeline->progress_ns = clock_now();
    /* A thread that cannot start is that queue's failure, and the run ends in the usual way. */
    for (unsigned i = 0; i < pipeline->inputs.queue_count; i++) {
        struct receiver *receiver = &pipeline->receivers[i];
        if (thread_start(&receiver->thread, "receive", receive, receiver, &receiver->error)) {
            receiver->failed = true;
            rx_ring_end(receiver->rx_ring);
        }
    }
    return 0;
}

void pipeline_stop(struct pipeline *pipeline)
{
    pipeline->stopping = true;
}

static void share_cores(struct pipeline *pipeline, uint64_t now_ns)
{
    struct thread_pool *pool = &pipeline->thread_pool;
    if (!pool->helper_count)
        return;
    uint64_t own_ns = thread_cpu_ns(&pipeline->datapath.thread);
    for (unsigned i = 0; i < pool->helper_count; i++)
        own_ns += thread_cpu_ns(&pool->helpers[i]);
    for (unsigned i = 0; i < pipeline->inputs.queue_count; i++)
        own_ns += thread_cpu_ns(&pipeline->receivers[i].thread);
    unsigned wanted =
        pool->helper_count + core_share_update(&pipeline->core_share, now_ns,
                                               clock_read(CLOCK_PROCESS_CPUTIME_ID), own_ns);
    /* Writers that catch up take every core for a moment, but still have to be fed. */
    unsigned most_resting = pool->helper_count - pool->helper_count / 3;
    thread_pool_rest(pool, MIN(wanted - MIN(wanted, pipeline->spare_cores), most_resting));
}

static void watch_ports(struct pipeline *pipeline)
{
    uint64_t generation = pipeline->supervisor.standing.ruleset->policy.number;
    for (unsigned i = 0; i < MAX_PORTS; i++) {
        struct port *port = pipeline->inputs.ports[i];
        enum port_news news = port ? port_watch(port, pipeline->stopping) : PORT_NEWS_NONE;
        if (news == PORT_NEWS_LOST)
            events_notify(pipeline->events, EVENT_PORT_LOST, generation, NULL,
                          "port \"%s\" is lost: %s", port->settings->name, port->problem);
        else if (news == PORT_NEWS_RESUMED)
            events_notify(pipeline->events, EVENT_PORT_RESUMED, generation, NULL,
                          "port \"%s\" has resumed", port->settings->name);
    }
}

/* Returns whether a failure there should end the run. A service goes on with the others. */
static bool watch_sinks(struct pipeline *pipeline, uint64_t now_ns)
{
    struct supervisor *supervisor = &pipeline->supervisor;
    bool failed = false;
    uint64_t sent = 0;
    uint64_t queued = 0;
    for (struct sink_entry *entry = supervisor->sink_registry.entries; entry; entry = entry->next) {
        struct sink_counts counts = sink_count(entry->sink);
        bool is_in_force = policy_has_sink(&supervisor->standing.ruleset->policy, entry->sink);
        if (entry->server)
            pcap_server_set_in_force(entry->server, is_in_force);
        if (entry->writer) {
            writer_set_in_force(entry->writer, is_in_force);
            writer_watch(entry->writer, now_ns);
        }
        sent += counts.sent;
        queued += counts.queued;
        failed |= entry->sink->failed;
        uint64_t failures = counter_get(&entry->sink->failures);
        if (failures > entry->failures_told)
            events_notify(pipeline->events, EVENT_DESTINATION_FAILED,
                          supervisor->standing.ruleset->policy.number, NULL, "%s",
                          sink_error(entry->sink).text);
        entry->failures_told = failures;
    }
    if (!pipeline->stopping || sent != pipeline->sent || !queued)
        pipeline->progress_ns = now_ns;
    pipeline->sent = sent;
    sink_registry_tidy(&supervisor->sink_registry, now_ns,
                       pipeline->datapath.slices.backpressure.given_up ? 0 : STUCK_NS);
    return failed && !pipeline->settings->service;
}

/* An input file that breaks off is not among these: what came before it is written at leisure. */
static bool has_lost_a_port(const struct pipeline *pipeline)
{
    bool failed = false;
    for (unsigned i = 0; i < pipeline->inputs.queue_count && !pipeline->inputs.reader; i++)
        failed |= pipeline->receivers[i].failed;
    return failed;
}

static uint64_t drain_limit(struct pipeline *pipeline)
{
    pipeline_lock(pipeline);
    const struct standing *standing = &pipeline->supervisor.standing;
    pipeline->recovers_to_end |= pipeline->draining_ns && standing->down_since_ns;
    uint64_t hang_ns =
        pipeline->recovers_to_end ? DRAIN_MOST_NS : 2 * standing->ruleset->timeout_ns;
    pipeline_unlock(pipeline);
    return pipeline->settings->service ? MIN(MAX(DRAIN_NS, hang_ns + 3 * SECOND), DRAIN_MOST_NS)
                                       : DRAIN_NS;
}

static void enforce_ending(struct pipeline *pipeline, bool failed, uint64_t now_ns)
{
    const struct settings *settings = pipeline->settings;
    struct datapath *datapath = &pipeline->datapath;
    bool time_is_up =
        settings->duration_ns && now_ns - pipeline->started_ns >= settings->duration_ns;
    if (!pipeline->draining_ns && (signals_stop_requested() || failed))
        pipeline->draining_ns = now_ns;
    if (pipeline->draining_ns || time_is_up || slices_reached_limit(&datapath->slices))
        pipeline_stop(pipeline);

    /* A file's reader may be a pager, and gets all the time that it wants. */
    bool may_wait = run_policy_of(settings).is_blocking && !pipeline->draining_ns && !time_is_up;
    uint64_t draining_for_ns = pipeline->draining_ns ? now_ns - pipeline->draining_ns : 0;
    uint64_t limit_ns = drain_limit(pipeline);
    bool overdue = draining_for_ns > limit_ns;
    datapath->slices.backpressure.draining = draining_for_ns > limit_ns - 2 * SECOND;
    if (overdue || (!may_wait && now_ns - pipeline->progress_ns > STUCK_NS))
        datapath->slices.backpressure.given_up = true;
    if (overdue) {
        dispatch_abandon(&datapath->dispatch, DROP_SHUTDOWN);
        doorbell_ring(datapath->doorbell);
    }
}

/* Once the datapath has ended. Captures that a reload has left behind may still be emptying. */
static bool sinks_are_closing(const struct pipeline *pipeline)
{
    bool closing = false;
    for (const struct sink_entry *entry = pipeline->supervisor.sink_registry.entries; entry;
         entry = entry->next)
        closing |= entry->writer && !writer_wind_down(entry->writer);
    return closing && !pipeline->datapath.slices.backpressure.given_up;
}

int pipeline_fd(const struct pipeline *pipeline)
{
    return pipeline->datapath.main_fd;
}

bool pipeline_look(struct pipeline *pipeline)
{
    eventfd_read(pipeline_fd(pipeline), &(eventfd_t){0});
    bool ended = pipeline->datapath.ended;
    uint64_t now_ns = clock_now();
    clock_follow_wall();
    share_cores(pipeline, now_ns);
    pipeline_lock(pipeline);
    watch_ports(pipeline);
    if (ended || now_ns - pipeline->counted_ns > COUNT_NS) {
        pipeline_count_interfaces(pipeline);
        pipeline->counted_ns = now_ns;
    }
    if (ended && !pipeline->ended_ns)
        pipeline->ended_ns = now_ns;
    tail_clients_tend(&pipeline->tail_clients);
    bool failed = watch_sinks(pipeline, now_ns);
    ended = ended && !sinks_are_closing(pipeline);
    pipeline_unlock(pipeline);
    enforce_ending(pipeline, failed || pipeline->supervisor.gave_up || has_lost_a_port(pipeline),
                   now_ns);
    return !ended;
}

int pipeline_pause_ms(const struct pipeline *pipeline)
{
    uint64_t duration_ns = pipeline->settings->duration_ns;
    uint64_t now_ns = clock_now();
    uint64_t elapsed_ns = now_ns - pipeline->started_ns;
    /* The last files usually close at once. */
    uint64_t pause_ns = pipeline->ended_ns         ? (now_ns - pipeline->ended_ns) / 8
                        : duration_ns > elapsed_ns ? duration_ns - elapsed_ns
                                                   : UINT64_MAX;
    return (int)MIN(WATCH_MS, pause_ns / MS + 1);
}

bool pipeline_watch(struct pipeline *pipeline)
{
    poll(&(struct pollfd){.fd = pipeline_fd(pipeline), .events = POLLIN}, 1,
         pipeline_pause_ms(pipeline));
    return pipeline_look(pipeline);
}

bool pipeline_has_advanced(struct pipeline *pipeline)
{
    const struct standing *standing = &pipeline->supervisor.standing;
    pipeline_lock(pipeline);
    bool advanced = !standing->down_since_ns || clock_now() - standing->down_since_ns <
                                                    RECOVERY_NS + 2 * standing->ruleset->timeout_ns;
    pipeline_unlock(pipeline);
    uint64_t turns = counter_get(&pipeline->datapath.turns);
    struct receiver *end = pipeline->receivers + pipeline->inputs.queue_count;
    for (const struct receiver *receiver = pipeline->receivers; receiver < end; receiver++)
        advanced &= receiver->rx_ring->ended ||
                    counter_get(&receiver->rx_ring->watermark_ns) != receiver->seen_ns;
    if (!advanced || turns == pipeline->seen_turns)
        return false;
    pipeline->seen_turns = turns;
    for (struct receiver *receiver = pipeline->receivers; receiver < end; receiver++)
        receiver->seen_ns = counter_get(&receiver->rx_ring->watermark_ns);
    return true;
}

static bool finish_receivers(struct pipeline *pipeline)
{
    /* Damage beyond the last packet wanted was only found by reading ahead. */
    bool read_enough = pipeline->inputs.reader && slices_reached_limit(&pipeline->datapath.slices);
    bool sound = true;
    for (unsigned i = 0; i < pipeline->inputs.queue_count; i++) {
        struct receiver *receiver = &pipeline->receivers[i];
        thread_join(&receiver->thread);
        if (receiver->failed && !read_enough) {
            error_report(&receiver->error);
            sound = false;
        }
    }
    return sound;
}

/* A live link may outrun any machine, and its counts tell of that. A file has no such excuse. */
static bool lost_nothing_of_a_file(struct pipeline *pipeline)
{
    struct stats stats;
    pipeline_stats(pipeline, &stats);
    if (stats.dropped[DROP_TOO_LONG])
        log_error("%s has packets over the limit of %d bytes", pipeline->settings->input,
                  MAX_PACKET_BYTES);
    return !stats_dropped(&stats) && !stats_lost(&stats) && !stats.degraded;
}

static bool save_buffers(struct pipeline *pipeline)
{
    bool is_wanted = false;
    pipeline_lock(pipeline);
    const struct buffer_set *set = &pipeline->supervisor.standing.ruleset->buffers;
    for (unsigned i = 0; i < set->count; i++)
        is_wanted |= set->items[i].save_path != NULL;
    pipeline_unlock(pipeline);
    if (!is_wanted)
        return true;
    struct error error;
    signals_set_patience(PATIENCE_FULL);
    return supervisor_ask(&pipeline->supervisor, buffer_transfer_save, NULL, &error) == 0 ||
           !error_report(&error);
}

enum status pipeline_finish(struct pipeline *pipeline)
{
    struct supervisor *supervisor = &pipeline->supervisor;
    thread_join(&pipeline->datapath.thread);
    bool sound = save_buffers(pipeline);
    signals_set_patience(PATIENCE_NONE);
    supervisor_stop(supervisor);
    sound &= !supervisor->gave_up;
    pipeline_lock(pipeline);
    for (struct sink_entry *entry = supervisor->sink_registry.entries; entry; entry = entry->next)
        sound &= sink_entry_finish(entry);
    tail_clients_close(&pipeline->tail_clients);
    pipeline_unlock(pipeline);
    sound &= finish_receivers(pipeline);
    if (counter_get(&pipeline->datapath.counters.unjudged[DROP_SHUTDOWN])) {
        log_error("gave up waiting for the filter to judge the last packets");
        sound = false;
    }
    if (run_policy_of(pipeline->settings).fails_on_faults)
        sound &= lost_nothing_of_a_file(pipeline);
    return sound ? STATUS_OK : STATUS_FAILURE;
}

struct events *pipeline_events(const struct pipeline *pipeline)
{
    return pipeline->events;
}

double pipeline_progress(const struct pipeline *pipeline)
{
    return pipeline->inputs.reader ? reader_progress(pipeline->inputs.reader) : -1;
}
