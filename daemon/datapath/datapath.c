#include "datapath/datapath.h"

#include <sys/eventfd.h>

#include "base/clock.h"

#define LINGER_NS (30 * US)
#define IDLE_NS (100 * MS)
#define RETRY_LEAST_NS (50 * US)
#define RETRY_MOST_NS (2 * MS)

/* How long to sleep before trying again at something that rings no doorbell. */
static uint64_t retry_delay(uint64_t moved_ns)
{
    return MAX(RETRY_LEAST_NS, clock_backoff(clock_now() - moved_ns, RETRY_MOST_NS));
}

static void forward(struct datapath *datapath)
{
    bool notified = false;
    for (uint64_t moved_ns = clock_now();;) {
        uint32_t ticket = doorbell_ticket(datapath->doorbell);
        uint64_t now_ns = clock_now();
        outlets_find_tail_clients(&datapath->outlets);
        dispatch_step(&datapath->dispatch, now_ns);
        if (datapath->dispatch.has_recovered)
            backpressure_begin(&datapath->outlets.backpressure, now_ns);
        datapath->dispatch.has_recovered = false;
        enum merge_result merged =
            bursts_step(&datapath->bursts, &datapath->merge, &datapath->outlets, now_ns);
        if (merged == MERGE_ENDED)
            return;
        /* The merge may have freed room for results. */
        bool moved = dispatch_step(&datapath->dispatch, now_ns) || merged == MERGE_MORE;
        bool retry = outlets_push(&datapath->outlets, false) || merged == MERGE_HOLDING;

        dispatch_retire(&datapath->dispatch);
        if (datapath->dispatch.has_news)
            datapath->dispatch.has_news = eventfd_write(datapath->supervisor_fd, 1) != 0;
        if (!notified && outlets_reached_limit(&datapath->outlets))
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
    forward(datapath);
    for (uint64_t start_ns = clock_now(); !datapath->given_up; clock_sleep(retry_delay(start_ns))) {
        outlets_push(&datapath->outlets, true);
        if (outlets_are_empty(&datapath->outlets))
            break;
    }
    datapath->ended = true;
    eventfd_write(datapath->main_fd, 1);
    return NULL;
}

void datapath_init(struct datapath *datapath, struct rx_queue *rx_queues, unsigned rx_queue_count,
                   struct worker_instance *instance, struct doorbell *doorbell)
{
    datapath->dispatch.instance = instance;
    datapath->dispatch.rx_queues = datapath->merge.rx_queues = rx_queues;
    datapath->dispatch.rx_queue_count = datapath->merge.rx_queue_count = rx_queue_count;
    datapath->outlets.backpressure.rx_queues = rx_queues;
    datapath->outlets.backpressure.rx_queue_count = rx_queue_count;
    datapath->outlets.counters = &datapath->counters;
    datapath->dispatch.collected = instance->submitted;
    datapath->dispatch.abandoned = NOT_ABANDONED;
    datapath->outlets.live = &datapath->dispatch.instance;
    datapath->outlets.given_up = datapath->outlets.event_rate.given_up = &datapath->given_up;
    datapath->outlets.event_rate.listener_fd = datapath->main_fd;
    datapath->outlets.event_rate.repeats = &datapath->repeats;
    datapath->doorbell = doorbell;
}

int datapath_start(struct datapath *datapath, struct error *error)
{
    return thread_start(&datapath->thread, "datapath", run, datapath, error);
}
