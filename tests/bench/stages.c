#include "stages.h"

#include <stdio.h>
#include <stdlib.h>

#include "datapath/dispatch.h"

/* When a batch went through each stage, on the monotonic clock. */
struct journey {
    const struct worker_ring_slot *slot;
    uint64_t arrived_ns;
    uint64_t ended_ns[STAGE_COUNT];
};

struct stages {
    const _Atomic bool *is_running;
    uint64_t batches;
    uint64_t total_ns[STAGE_COUNT];
    struct histogram times[STAGE_COUNT]; /* a batch counts once for each of its packets */

    /* How far it has followed each receive queue. */
    struct followed {
        uint64_t blocks_dispatched;
        uint64_t jobs_judged;
        uint64_t jobs_finished;
        struct journey journeys[RX_QUEUE_JOBS];
    } queues[MAX_QUEUES];
};

static struct stages *watching;

static const struct {
    const char *name;
    const char *until;
} stage_texts[STAGE_COUNT] = {
    [STAGE_FILL] = {"fill", "the first block is sealed"},
    [STAGE_WAIT] = {"wait", "it is sent to the worker"},
    [STAGE_QUEUE] = {"queue", "a thread there takes it"},
    [STAGE_START] = {"start", "that thread has done its part"},
    [STAGE_DEVICE] = {"device", "the worker finds it finished"},
    [STAGE_COLLECT] = {"collect", "the datapath does"},
    [STAGE_MERGE] = {"merge", "its kept packets have been passed on"},
};

static void add_journey(struct stages *stages, const struct journey *journey, uint32_t packet_count)
{
    if (!*stages->is_running)
        return;
    stages->batches++;
    uint64_t began_ns = journey->arrived_ns;
    for (unsigned stage = 0; stage < STAGE_COUNT; stage++) {
        uint64_t ended_ns = MAX(journey->ended_ns[stage], began_ns);
        stages->total_ns[stage] += ended_ns - began_ns;
        histogram_add(&stages->times[stage], ended_ns - began_ns, packet_count);
        began_ns = ended_ns;
    }
}

static void note_returns(const struct rx_queue *rx_queue, uint64_t now_ns)
{
    struct followed *followed = &watching->queues[rx_queue->number];
    for (; followed->jobs_judged < rx_queue->jobs_judged; followed->jobs_judged++) {
        struct journey *journey = &followed->journeys[followed->jobs_judged % RX_QUEUE_JOBS];
        if (!rx_queue->jobs[followed->jobs_judged % RX_QUEUE_JOBS].channel)
            continue;
        journey->ended_ns[STAGE_QUEUE] = journey->slot->times.taken_ns;
        journey->ended_ns[STAGE_START] = journey->slot->times.started_ns;
        journey->ended_ns[STAGE_DEVICE] = journey->slot->times.finished_ns;
        journey->ended_ns[STAGE_COLLECT] = now_ns;
    }
}

static void note_departure(const struct dispatch *dispatch, uint64_t number, uint64_t now_ns)
{
    const struct job *job = dispatch->flying[number % WORKER_RING_SLOTS];
    struct followed *followed = &watching->queues[job->rx_queue->number];
    const struct block *first = rx_ring_block(job->rx_queue->rx_ring, followed->blocks_dispatched);
    followed->journeys[job - job->rx_queue->jobs] =
        (struct journey){&dispatch->channel->ring->slots[number % WORKER_RING_SLOTS],
                         first->first_ns,
                         {[STAGE_FILL] = first->sealed_ns, [STAGE_WAIT] = now_ns}};
    followed->blocks_dispatched += job->batch.block_count;
}

__typeof__(dispatch_step) __real_dispatch_step, __wrap_dispatch_step;
__typeof__(rx_queue_release) __real_rx_queue_release, __wrap_rx_queue_release;

bool __wrap_dispatch_step(struct dispatch *dispatch, uint64_t now_ns)
{
    if (!watching)
        return __real_dispatch_step(dispatch, now_ns);
    const struct worker_channel *channel = dispatch->channel;
    uint64_t number = channel->submitted;
    uint64_t before_ns = clock_now();
    for (unsigned i = 0; i < dispatch->rx_queue_count; i++)
        watching->queues[i].blocks_dispatched = dispatch->rx_queues[i].blocks_dispatched;
    bool moved = __real_dispatch_step(dispatch, now_ns);
    for (unsigned i = 0; i < dispatch->rx_queue_count; i++)
        note_returns(&dispatch->rx_queues[i], before_ns);
    for (number = dispatch->channel == channel ? number : dispatch->collected;
         number < dispatch->channel->submitted; number++)
        note_departure(dispatch, number, before_ns);
    return moved;
}

void __wrap_rx_queue_release(struct rx_queue *rx_queue, const struct run *run)
{
    __real_rx_queue_release(rx_queue, run);
    struct followed *followed = watching ? &watching->queues[rx_queue->number] : NULL;
    for (; followed && followed->jobs_finished < rx_queue->jobs_finished;
         followed->jobs_finished++) {
        const struct job *job = &rx_queue->jobs[followed->jobs_finished % RX_QUEUE_JOBS];
        struct journey *journey = &followed->journeys[followed->jobs_finished % RX_QUEUE_JOBS];
        journey->ended_ns[STAGE_MERGE] = clock_now();
        if (job->channel)
            add_journey(watching, journey, job->batch.packet_count);
    }
}

struct stages *stages_new(const _Atomic bool *is_running)
{
    watching = allocate(sizeof *watching);
    watching->is_running = is_running;
    return watching;
}

void stages_free(struct stages *stages)
{
    watching = NULL;
    free(stages);
}

struct profile stages_read(const struct stages *stages, uint64_t elapsed_ns)
{
    struct profile profile = {.batches = stages->batches};
    for (unsigned stage = 0; stage < STAGE_COUNT; stage++) {
        profile.times[stage] = histogram_read(&stages->times[stage], 1);
        profile.held[stage] = (double)stages->total_ns[stage] / (double)elapsed_ns;
    }
    return profile;
}

json_t *profile_json(const struct profile *profile)
{
    json_t *json = must(json_pack("{so so}", "batches", json_count(profile->batches), "packets",
                                  json_count(profile->times->packets)));
    for (unsigned stage = 0; profile->batches && stage < STAGE_COUNT; stage++)
        json_put(json, stage_texts[stage].name,
                 json_pack("{so sf}", "us", latency_json(&profile->times[stage]), "batches_held",
                           profile->held[stage]));
    return json;
}

void profile_print(const struct profile *profile)
{
    if (!profile->batches) {
        printf("stages    not known, since no batch went through\n");
        return;
    }
    printf("batches   %.0f packets on average; the times are those of each one's oldest\n\n",
           (double)profile->times->packets / (double)profile->batches);
    printf("stage    median us   p99 us  most us  batches held  lasts until\n");
    for (unsigned stage = 0; stage < STAGE_COUNT; stage++) {
        const struct latency *times = &profile->times[stage];
        printf("%-9s%9u%9u%9u%14.2f  %s\n", stage_texts[stage].name, times->median_us,
               times->p99_us, times->most_us, profile->held[stage], stage_texts[stage].until);
    }
}
