#include "datapath/forwarder.h"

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

static void forward(struct forwarder *forwarder)
{
    bool notified = false;
    for (uint64_t moved_ns = clock_now();;) {
        uint32_t ticket = doorbell_ticket(forwarder->doorbell);
        uint64_t now_ns = clock_now();
        outlets_find_taps(&forwarder->outlets);
        judge_step(&forwarder->judge, now_ns);
        if (forwarder->judge.has_recovered)
            catchup_begin(&forwarder->outlets.catchup, now_ns);
        forwarder->judge.has_recovered = false;
        enum merge_result merged =
            rounds_step(&forwarder->rounds, &forwarder->merge, &forwarder->outlets, now_ns);
        if (merged == MERGE_ENDED)
            return;
        /* The merge may have freed room for results. */
        bool moved = judge_step(&forwarder->judge, now_ns) || merged == MERGE_MORE;
        bool retry = outlets_push(&forwarder->outlets, false) || merged == MERGE_HOLDING;

        judge_retire(&forwarder->judge);
        if (forwarder->judge.has_news)
            forwarder->judge.has_news = eventfd_write(forwarder->supervisor_fd, 1) != 0;
        if (!notified && outlets_reached_limit(&forwarder->outlets))
            notified = eventfd_write(forwarder->main_fd, 1) == 0;
        counter_add(&forwarder->turns, 1);
        if (moved || !retry)
            moved_ns = now_ns;
        if (moved)
            continue;
        if (forwarder->spins)
            doorbell_wait(forwarder->doorbell, ticket, UINT64_MAX, retry ? US : IDLE_NS);
        else if (retry)
            doorbell_wait(forwarder->doorbell, ticket, 0, retry_delay(moved_ns));
        else
            doorbell_wait(forwarder->doorbell, ticket, LINGER_NS, IDLE_NS);
    }
}

static void *run(void *argument)
{
    struct forwarder *forwarder = argument;
    forward(forwarder);
    for (uint64_t start_ns = clock_now(); !forwarder->given_up;
         clock_sleep(retry_delay(start_ns))) {
        outlets_push(&forwarder->outlets, true);
        if (outlets_are_empty(&forwarder->outlets))
            break;
    }
    forwarder->ended = true;
    eventfd_write(forwarder->main_fd, 1);
    return NULL;
}

void forwarder_init(struct forwarder *forwarder, struct feed *feeds, unsigned feed_count,
                    struct generation *generation, struct doorbell *doorbell)
{
    forwarder->judge.generation = generation;
    forwarder->judge.feeds = forwarder->merge.feeds = feeds;
    forwarder->judge.feed_count = forwarder->merge.feed_count = feed_count;
    forwarder->outlets.catchup.feeds = feeds;
    forwarder->outlets.catchup.feed_count = feed_count;
    forwarder->outlets.counters = &forwarder->counters;
    forwarder->judge.collected = generation->submitted;
    forwarder->judge.abandoned = NOT_ABANDONED;
    forwarder->outlets.live = &forwarder->judge.generation;
    forwarder->outlets.given_up = forwarder->outlets.alarm.given_up = &forwarder->given_up;
    forwarder->outlets.alarm.listener_fd = forwarder->main_fd;
    forwarder->outlets.alarm.repeats = &forwarder->repeats;
    forwarder->doorbell = doorbell;
}

int forwarder_start(struct forwarder *forwarder, struct error *error)
{
    return thread_start(&forwarder->thread, "forwarder", run, forwarder, error);
}
