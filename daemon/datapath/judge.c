#include "datapath/judge.h"

#include "datapath/delay.h"

void judge_abandon(struct judge *judge, enum drop cause)
{
    enum drop none = NOT_ABANDONED;
    atomic_compare_exchange_strong(&judge->abandoned, &none, cause);
}

static void note_departure(struct journey *journey, const struct block *first)
{
    journey->arrived_ns = first->first_ns;
    journey->ended_ns[STAGE_FILL] = first->sealed_ns;
    journey->ended_ns[STAGE_WAIT] = clock_now();
}

static void note_return(struct journey *journey, const struct exchange *exchange, uint64_t number)
{
    struct work_times times = exchange->slots[number % EXCHANGE_SLOTS].times;
    journey->ended_ns[STAGE_QUEUE] = times.taken_ns;
    journey->ended_ns[STAGE_START] = times.started_ns;
    journey->ended_ns[STAGE_DEVICE] = times.finished_ns;
    journey->ended_ns[STAGE_COLLECT] = clock_now();
}

static bool collect(struct judge *judge, uint64_t now_ns)
{
    struct generation *generation = judge->generation;
    uint64_t first = judge->collected;
    if (first < generation->submitted)
        judge->waited_ns += judge_time_waited(judge->looked_ns, now_ns);
    judge->looked_ns = now_ns;

    for (; judge->collected < generation->submitted; judge->collected++) {
        struct job *job = judge->flying[judge->collected % EXCHANGE_SLOTS];
        bool done = exchange_is_done(generation_exchange(generation), judge->collected);
        bool overdue = judge->waited_ns > generation->ruleset->timeout_ns;
        enum fault fault = done      ? results_check(generation, &job->batch)
                           : overdue ? FAULT_TIMEOUT
                                     : FAULT_NONE;
        if (fault)
            generation_fail(generation, fault);
        if (fault || !done)
            break;
        if (job->feed->observer)
            note_return(&job->journey, generation_exchange(generation), judge->collected);
        job->feed->jobs_judged++;
        judge->waited_ns = 0;
    }
    return judge->collected != first;
}

/* Undoes every job in flight. */
static void halt(struct judge *judge)
{
    struct generation *generation = judge->generation;
    for (; judge->collected < generation->submitted; judge->collected++) {
        const struct job *job = judge->flying[judge->collected % EXCHANGE_SLOTS];
        generation->suspects[generation->suspect_count++] = job->batch;
        generation->unfinished_jobs--;
        job->feed->jobs_dispatched--;
        job->feed->blocks_dispatched -= job->batch.block_count;
    }
    generation->halted = true;
    judge->has_news = true;
}

static void take_offer(struct judge *judge)
{
    struct generation *next = atomic_exchange(&judge->offered, NULL);
    if (!next)
        return;
    judge->has_recovered |= judge->generation->fault != FAULT_NONE;
    next->next_live = judge->generation;
    judge->generation = next;
    judge->collected = next->submitted;
    judge->waited_ns = 0;
    judge->has_news = true;
}

void judge_retire(struct judge *judge)
{
    for (struct generation **link = &judge->generation->next_live; *link;) {
        struct generation *generation = *link;
        if (generation->unfinished_jobs || delays_depend_on(generation, judge->generation)) {
            link = &generation->next_live;
            continue;
        }
        *link = generation->next_live;
        generation->retired = true;
        judge->has_news = true;
    }
}

/* Adds the feed's next blocks while they lie end to end and their results fit in `room`. */
static void gather(const struct judge *judge, const struct feed *feed, size_t room,
                   struct batch *batch)
{
    const struct generation *generation = judge->generation;
    const struct lane *lane = feed->lane;
    size_t most_bytes = MIN(generation->capacity.batch_bytes, lane->settings.size_bytes / 4);
    uint64_t end = MIN(counter_get(&lane->sealed),
                       feed->blocks_dispatched + (judge->block_by_block ? 1 : BATCH_MAX_BLOCKS));
    batch->arena_offset = lane_block(lane, feed->blocks_dispatched)->offset;
    batch->size_bytes = batch->block_count = batch->packet_count = 0;
    for (uint64_t number = feed->blocks_dispatched; number < end; number++) {
        const struct block *block = lane_block(lane, number);
        struct batch_block place = {batch->size_bytes, batch->packet_count};
        batch->size_bytes += block->size_bytes;
        batch->packet_count += block->packet_count;
        if (block->offset != batch->arena_offset + place.offset ||
            (batch->block_count && batch->size_bytes > most_bytes) ||
            results_size(&generation_program(generation)->shape, batch) > room) {
            batch->size_bytes = place.offset;
            batch->packet_count = place.first_packet;
            return;
        }
        batch->blocks[batch->block_count++] = place;
    }
}

/* NULL if the feed has no block to send, or no room for another job. */
static struct job *next_job(struct feed *feed)
{
    if (feed->blocks_dispatched == counter_get(&feed->lane->sealed) ||
        feed->jobs_dispatched - feed->jobs_finished == FEED_JOBS)
        return NULL;
    return &feed->jobs[feed->jobs_dispatched % FEED_JOBS];
}

static void add_job(struct feed *feed, struct job *job, struct generation *generation)
{
    job->feed = feed;
    job->generation = generation;
    feed->blocks_dispatched += job->batch.block_count;
    feed->jobs_dispatched++;
}

/* Each feed has results of its own, so one that waits in the merge cannot starve the feed that it
 * is waiting for. */
static bool submit(struct judge *judge, struct feed *feed)
{
    struct generation *generation = judge->generation;
    struct job *job = next_job(feed);
    if (!job)
        return false;
    struct batch *batch = &job->batch;
    size_t ring = generation->results_bytes;
    uint64_t start = generation->results[feed->number].used;
    size_t unused = generation->results[feed->number].freed + ring - start;
    size_t to_wrap = ring - start % ring;
    gather(judge, feed, MIN(unused, to_wrap), batch);
    if (!batch->block_count && unused > to_wrap) {
        start += to_wrap;
        gather(judge, feed, unused - to_wrap, batch);
    }
    if (!batch->block_count)
        return false;

    struct exchange *exchange = generation_exchange(generation);
    const struct results_shape *shape = &generation_program(generation)->shape;
    batch->results_offset = feed->number * ring + start % ring;
    batch->skipped = generation->aside;
    if (shape->kernel_count)
        *(uint32_t *)(exchange->results + batch->results_offset + RESULTS_RUNNING) = 0;
    job->results_end = generation->results[feed->number].used = start + results_size(shape, batch);
    if (feed->observer)
        note_departure(&job->journey, lane_block(feed->lane, feed->blocks_dispatched));
    add_job(feed, job, generation);
    generation->unfinished_jobs++;
    judge->flying[generation->submitted % EXCHANGE_SLOTS] = job;
    exchange_submit(exchange, generation->submitted++, batch);
    return true;
}

static bool dispatch(struct judge *judge)
{
    const struct generation *generation = judge->generation;
    uint64_t first = generation->submitted;
    unsigned depth = MIN(generation->capacity.depth, EXCHANGE_SLOTS);
    for (unsigned idle = 0;
         idle < judge->feed_count && generation->submitted - judge->collected < depth;) {
        idle = submit(judge, &judge->feeds[judge->next_feed]) ? 0 : idle + 1;
        judge->next_feed = (judge->next_feed + 1) % judge->feed_count;
    }
    return generation->submitted != first;
}

/* The blocks pass through the merge all the same, to be counted and released in their turn. */
static bool discard(struct judge *judge)
{
    bool moved = false;
    for (struct feed *feed = judge->feeds; feed < judge->feeds + judge->feed_count; feed++) {
        struct job *job = next_job(feed);
        if (!job)
            continue;
        job->batch.block_count =
            (uint32_t)(counter_get(&feed->lane->sealed) - feed->blocks_dispatched);
        job->cause = judge->abandoned;
        add_job(feed, job, NULL);
        feed->jobs_judged++;
        moved = true;
    }
    return moved;
}

bool judge_step(struct judge *judge, uint64_t now_ns)
{
    bool moved = collect(judge, now_ns);
    bool abandoned = judge->abandoned != NOT_ABANDONED;
    if ((judge->generation->fault || abandoned) && !judge->generation->halted)
        halt(judge);
    if (abandoned)
        return discard(judge) || moved;
    /* An offer waits for the batches in flight, and no more are sent meanwhile. */
    if (judge->offered && judge->collected == judge->generation->submitted)
        take_offer(judge);
    uint64_t hold = judge->hold;
    if (hold % 2 && hold != judge->held && judge->collected == judge->generation->submitted) {
        judge->held = hold;
        judge->has_news = true;
    }
    return (hold % 2 == 0 && !judge->offered && !judge->generation->halted && dispatch(judge)) ||
           moved;
}
