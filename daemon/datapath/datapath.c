/* The one route of every packet:
 *
 *     rx ring > dispatch > worker > gather > dedup > names > flows > merge > actions > sinks
 *
 * A quiet link makes bursts of one slice, which this thread takes alone. A busy one makes bursts of
 * many, which it shares with its helpers. */
#include "datapath/datapath.h"

#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "block/packet_filter.h"
#include "datapath/reassembly.h"

/* Dispatch waits meanwhile, so a thread that has no helpers takes smaller bursts. */
#define UNHELPED_BURST_PACKETS 8192
/* So short a filter takes less time than copying the packet would. */
#define CHEAP_FILTER_STEPS 32
#define LINGER_NS (30 * US)
#define IDLE_NS (100 * MS)
#define RETRY_LEAST_NS (50 * US)
#define RETRY_MOST_NS (2 * MS)

/* On each thread: merges a slice, acts on its packets and sends them, until no slice is left. */
static void take_slices(void *context, unsigned number)
{
    struct datapath *datapath = context;
    struct slice_work *work = &datapath->works[number];
    struct merge_reader reader;
    reader.prefetches_infos = true;
    while ((work->number = datapath->next_slice++) < datapath->merge.slice_count) {
        if (datapath->flows.history_queues.used) {
            merge_open(&datapath->merge, work->number, &reader);
            for (struct stretch stretch; merge_next(&reader, &stretch);)
                actions_prefetch(datapath->slices.history, stretch);
        }
        merge_open(&datapath->merge, work->number, &reader);
        for (struct stretch stretch; merge_next(&reader, &stretch);)
            actions_take(work, stretch);
        slice_end(work);
    }
    fanout_flush(&work->fanout, &datapath->slices.backpressure);
}

/* Returns how many packets were kept or dropped, apart from those in the history. */
static uint32_t run_slices(struct datapath *datapath, const struct burst *burst,
                           bool helpers_are_awake)
{
    struct slice_context *slices = &datapath->slices;
    unsigned threads = thread_pool_size(datapath->thread_pool);
    merge_split(&datapath->merge, burst->runs, burst->run_count, helpers_are_awake ? threads : 1,
                threads > 1 ? MERGE_SLICES_MOST : 1, datapath->thread_pool);
    threads = MIN(threads, datapath->merge.slice_count);
    datapath->next_slice = slices->turn = 0;
    slices->backpressure.has_helpers = threads > 1;
    thread_pool_run(threads > 1 ? datapath->thread_pool : NULL, take_slices, datapath, threads);
    slices->backpressure.has_helpers = false;

    uint32_t decided = 0;
    for (struct slice_work *work = datapath->works; work < datapath->works + threads; work++) {
        decided += work->decided;
        work->decided = 0;
        if (burst->run_count > 1)
            slices->latest_ns = MAX(slices->latest_ns, work->latest_ns);
    }
    return decided;
}

static void find_tail_clients(struct datapath *datapath)
{
    struct slice_context *slices = &datapath->slices;
    uint64_t sinks = 0;
    for (unsigned slot = 0; slot < MAX_TAIL_CLIENTS; slot++)
        if ((slices->tail_clients[slot] = datapath->tail_clients[slot]))
            sinks |= UINT64_C(1) << (FANOUT_TAIL + slot);
    slices->tail_sinks = sinks;
    /* A costly filter must not be why other sinks lose packets. */
    slices->filter_steps_most = sinks && backpressure_is_behind(&slices->backpressure)
                                    ? CHEAP_FILTER_STEPS
                                    : PACKET_FILTER_STEPS;
}

static bool is_behind(void *backpressure)
{
    return backpressure_is_losing_ground(backpressure);
}

enum progress datapath_step(struct datapath *datapath, uint64_t now_ns)
{
    struct burst *burst = &datapath->gather.burst;
    struct flows *flows = &datapath->flows;
    struct slice_context *slices = &datapath->slices;
    struct counters *counters = &datapath->counters;

    /* Results come back from the worker, and sealed blocks go to it. */
    dispatch_step(&datapath->dispatch, now_ns);
    if (datapath->dispatch.has_recovered)
        backpressure_begin(&slices->backpressure, now_ns);
    datapath->dispatch.has_recovered = false;

    /* The judged packets of all queues, up to a time that all have passed. */
    struct offer_terms terms = {.most = thread_pool_size(datapath->thread_pool) > 1
                                            ? BURST_PACKETS
                                            : UNHELPED_BURST_PACKETS};
    flows_prepare(flows, datapath->dispatch.channel, now_ns, &terms);
    enum progress progress = gather_burst(&datapath->gather, terms, counters, now_ns);

    slices->history = flows->memory.history;
    follow_take(&datapath->follow_queue, datapath->works, flows,
                datapath->dispatch.channel->policy);
    if (burst->packet_count) {
        /* Copies lose their verdicts, and fragments learn which member of a group is theirs. */
        if (terms.dedups)
            dedup_run(flows->memory.dedup, burst);
        if (terms.balances)
            balancer_run(flows->memory.balancer, burst);

        /* The host names that the worker could not read add verdicts. */
        if (terms.finds_names) {
            backpressure_is_losing_ground(&slices->backpressure);
            name_finder_run(flows->memory.name_finder, burst,
                            (struct lag_gauge){is_behind, &slices->backpressure});
        }

        /* Flows add verdicts and take them away, and the history takes its copies. */
        uint32_t held =
            terms.tracks_flows
                ? tracker_run(flows->memory.tracker, burst, &flows->clock, slices->history,
                              backpressure_is_overloaded(&slices->backpressure))
                : 0;

        /* The packets that have verdicts are merged, acted on and sent. */
        slices->event_rate.now_ns = now_ns;
        find_tail_clients(datapath);
        actions_take_reports(slices, burst);
        uint32_t decided = run_slices(
            datapath, burst, (terms.tracks_flows || terms.dedups) && tracker_is_helped(burst));
        counter_add(&counters->filtered, burst->packet_count - held - decided);
        if (terms.balances)
            strays_release_rest(datapath->works, burst, flows->memory.balancer);
    }
    strays_expire(datapath->works,
                  flows->clock.uses_packet_time ? 0 : MIN(now_ns, burst->horizon_ns),
                  progress == PROGRESS_ENDED ? NULL : datapath->dispatch.channel->policy);
    gather_release(&datapath->gather);

    /* What has waited in the history for long enough follows. */
    return flows_tend(flows, burst->horizon_ns, progress, &slices->backpressure,
                      datapath->thread_pool, counters);
}

/* How long to sleep before trying again at something that rings no doorbell. */
static uint64_t retry_delay(uint64_t moved_ns)
{
    return MAX(RETRY_LEAST_NS, clock_backoff(clock_now() - moved_ns, RETRY_MOST_NS));
}

static void step_until_end(struct datapath *datapath)
{
    bool notified = false;
    for (uint64_t moved_ns = clock_now();;) {
        uint32_t ticket = doorbell_ticket(datapath->doorbell);
        uint64_t now_ns = clock_now();
        enum progress progress = datapath_step(datapath, now_ns);
        if (progress == PROGRESS_ENDED)
            return;
        /* The burst may have freed room for results. */
        bool moved = dispatch_step(&datapath->dispatch, now_ns) || progress == PROGRESS_MORE;
        bool retry = backpressure_push(&datapath->slices.backpressure, false) ||
                     progress == PROGRESS_HOLDING;

        strays_expire(datapath->works, 0, datapath->dispatch.channel->policy);
        retry |=
            reassembly_tend(&datapath->slices.backpressure, datapath->dispatch.channel->policy);
        dispatch_retire(&datapath->dispatch);
        if (datapath->dispatch.has_news)
            datapath->dispatch.has_news = eventfd_write(datapath->supervisor_fd, 1) != 0;
        if (!notified && slices_reached_limit(&datapath->slices))
            notified = eventfd_write(datapath->main_fd, 1) == 0;
        counter_add(&datapath->turns, 1);
        if (moved || !retry)
            moved_ns = now_ns;
        if (moved)
            continue;
        if (datapath->spins)
            doorbell_wait(datapath->doorbell, ticket, UINT64_MAX, retry ? US : IDLE_NS);
        else if (retry)
            doorbell_wait(datapath->doorbell, ticket, 0, retry_delay(moved_ns));
        else
            doorbell_wait(datapath->doorbell, ticket, LINGER_NS, IDLE_NS);
    }
}

static void *run(void *argument)
{
    struct datapath *datapath = argument;
    const struct backpressure *backpressure = &datapath->slices.backpressure;
    step_until_end(datapath);
    reassembly_tend(backpressure, NULL);
    for (uint64_t start_ns = clock_now(); !backpressure->given_up;
         clock_sleep(retry_delay(start_ns))) {
        backpressure_push(backpressure, true);
        if (backpressure_is_relieved(backpressure))
            break;
    }
    datapath->ended = true;
    eventfd_write(datapath->main_fd, 1);
    return NULL;
}

void datapath_init(struct datapath *datapath, struct rx_queue *rx_queues, unsigned rx_queue_count,
                   struct worker_channel *channel, struct doorbell *doorbell)
{
    struct dispatch *dispatch = &datapath->dispatch;
    struct slice_context *slices = &datapath->slices;
    dispatch->channel = channel;
    dispatch->collected = channel->submitted;
    dispatch->abandoned = NOT_ABANDONED;
    dispatch->rx_queues = datapath->gather.rx_queues = rx_queues;
    dispatch->rx_queue_count = datapath->gather.rx_queue_count = rx_queue_count;
    dispatch->counters = slices->counters = &datapath->counters;
    slices->backpressure.rx_queues = rx_queues;
    slices->backpressure.rx_queue_count = rx_queue_count;
    slices->backpressure.live = &dispatch->channel;
    slices->event_rate.backpressure = &slices->backpressure;
    slices->event_rate.listener_fd = datapath->main_fd;
    slices->event_rate.repeats = &datapath->repeats;
    for (size_t i = 0; i < COUNT_OF(datapath->works); i++) {
        datapath->works[i].context = slices;
        datapath->works[i].fanout.tail_clients = slices->tail_clients;
    }
    strays_init(&slices->strays);
    datapath->doorbell = doorbell;
}

void datapath_clear(struct datapath *datapath)
{
    for (size_t i = 0; i < COUNT_OF(datapath->works); i++)
        fanout_clear(&datapath->works[i].fanout);
    free(datapath->slices.replayed);
}

int datapath_start(struct datapath *datapath, struct error *error)
{
    return thread_start(&datapath->thread, "datapath", run, datapath, error);
}
