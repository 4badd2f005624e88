#include "datapath/dispatch.h"

#include "datapath/delay.h"

void dispatch_abandon(struct dispatch *dispatch, enum drop cause)
{
    enum drop none = NOT_ABANDONED;
    atomic_compare_exchange_strong(&dispatch->abandoned, &none, cause);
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

static bool collect(struct dispatch *dispatch, uint64_t now_ns)
{
    struct generation *generation = dispatch->generation;
    uint64_t first = dispatch->collected;
    if (first < generation->submitted)
        dispatch->waited_ns += dispatch_time_waited(dispatch->looked_ns, now_ns);
    dispatch->looked_ns = now_ns;

    for (; dispatch->collected < generation->submitted; dispatch->collected++) {
        struct job *job = dispatch->flying[dispatch->collected % EXCHANGE_SLOTS];
        bool done = exchange_is_done(generation_exchange(generation), dispatch->collected);
        bool overdue = dispatch->waited_ns > generation->ruleset->timeout_ns;
        enum fault fault = done      ? results_check(generation, &job->batch)
                           : overdue ? FAULT_TIMEOUT
                                     : FAULT_NONE;
        if (fault)
            generation_fail(generation, fault);
        if (fault || !done)
            break;
        if (job->rx_queue->observer)
            note_return(&job->journey, generation_exchange(generation), dispatch->collected);
        job->rx_queue->jobs_judged++;
        dispatch->waited_ns = 0;
    }
    return dispatch->collected != first;
}

/* Undoes every job in flight. */
static void halt(struct dispatch *dispatch)
{
    struct generation *generation = dispatch->generation;
    for (; dispatch->collected < generation->submitted; dispatch->collected++) {
        const struct job *job = dispatch->flying[dispatch->collected % EXCHANGE_SLOTS];
        generation->suspects[generation->suspect_count++] = job->batch;
        generation->unfinished_jobs--;
        job->rx_queue->jobs_dispatched--;
        job->rx_queue->blocks_dispatched -= job->batch.block_count;
    }
    generation->halted = true;
    dispatch->has_news = true;
}

static void take_offer(struct dispatch *dispatch)
{
    struct generation *next = atomic_exchange(&dispatch->offered, NULL);
    if (!next)
        return;
    dispatch->has_recovered |= dispatch->generation->fault != FAULT_NONE;
    next->next_live = dispatch->generation;
    dispatch->generation = next;
    dispatch->collected = next->submitted;
    dispatch->waited_ns = 0;
    dispatch->has_news = true;
}

void dispatch_retire(struct dispatch *dispatch)
{
    for (struct generation **link = &dispatch->generation->next_live; *link;) {
        struct generation *generation = *link;
        if (generation->unfinished_jobs || delays_depend_on(generation, dispatch->generation)) {
            link = &generation->next_live;
            continue;
        }
        *link = generation->next_live;
        generation->retired = true;
        dispatch->has_news = true;
    }
}

/* Adds the receive queue's next blocks while they lie end to end and their results fit in `room`.
 */
static void gather(const struct dispatch *dispatch, const struct rx_queue *rx_queue, size_t room,
                   struct batch *batch)
{
    const struct generation *generation = dispatch->generation;
    const struct lane *lane = rx_queue->lane;
    size_t most_bytes = MIN(generation->capacity.batch_bytes, lane->settings.size_bytes / 4);
    uint64_t end =
        MIN(counter_get(&lane->sealed),
            rx_queue->blocks_dispatched + (dispatch->block_by_block ? 1 : BATCH_MAX_BLOCKS));
    batch->arena_offset = lane_block(lane, rx_queue->blocks_dispatched)->offset;
    batch->size_bytes = batch->block_count = batch->packet_count = 0;
    for (uint64_t number = rx_queue->blocks_dispatched; number < end; number++) {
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

/* NULL if the receive queue has no block to send, or no room for another job. */
static struct job *next_job(struct rx_queue *rx_queue)
{
    if (rx_queue->blocks_dispatched == counter_get(&rx_queue->lane->sealed) ||
        rx_queue->jobs_dispatched - rx_queue->jobs_finished == RX_QUEUE_JOBS)
        return NULL;
    return &rx_queue->jobs[rx_queue->jobs_dispatched % RX_QUEUE_JOBS];
}

static void add_job(struct rx_queue *rx_queue, struct job *job, struct generation *generation)
{
    job->rx_queue = rx_queue;
    job->generation = generation;
    rx_queue->blocks_dispatched += job->batch.block_count;
    rx_queue->jobs_dispatched++;
}

/* Each receive queue has results of its own, so one that waits in the merge cannot starve the
 * receive queue that it is waiting for. */
static bool submit(struct dispatch *dispatch, struct rx_queue *rx_queue)
{
    struct generation *generation = dispatch->generation;
    struct job *job = next_job(rx_queue);
    if (!job)
        return false;
    struct batch *batch = &job->batch;
    size_t ring = generation->results_bytes;
    uint64_t start = generation->results[rx_queue->number].used;
    size_t unused = generation->results[rx_queue->number].freed + ring - start;
    size_t to_wrap = ring - start % ring;
    gather(dispatch, rx_queue, MIN(unused, to_wrap), batch);
    if (!batch->block_count && unused > to_wrap) {
        start += to_wrap;
        gather(dispatch, rx_queue, unused - to_wrap, batch);
    }
    if (!batch->block_count)
        return false;

    struct exchange *exchange = generation_exchange(generation);
    const struct results_shape *shape = &generation_program(generation)->shape;
    batch->results_offset = rx_queue->number * ring + start % ring;
    batch->skipped = generation->aside;
    if (shape->kernel_count)
        *(uint32_t *)(exchange->results + batch->results_offset + RESULTS_RUNNING) = 0;
    job->results_end = generation->results[rx_queue->number].used =
        start + results_size(shape, batch);
    if (rx_queue->observer)
        note_departure(&job->journey, lane_block(rx_queue->lane, rx_queue->blocks_dispatched));
    add_job(rx_queue, job, generation);
    generation->unfinished_jobs++;
    dispatch->flying[generation->submitted % EXCHANGE_SLOTS] = job;
    exchange_submit(exchange, generation->submitted++, batch);
    return true;
}

static bool send_batches(struct dispatch *dispatch)
{
    const struct generation *generation = dispatch->generation;
    uint64_t first = generation->submitted;
    unsigned depth = MIN(generation->capacity.depth, EXCHANGE_SLOTS);
    for (unsigned idle = 0;
         idle < dispatch->rx_queue_count && generation->submitted - dispatch->collected < depth;) {
        idle = submit(dispatch, &dispatch->rx_queues[dispatch->next_rx_queue]) ? 0 : idle + 1;
        dispatch->next_rx_queue = (dispatch->next_rx_queue + 1) % dispatch->rx_queue_count;
    }
    return generation->submitted != first;
}

/* The blocks pass through the merge all the same, to be counted and released in their turn. */
static bool discard(struct dispatch *dispatch)
{
    bool moved = false;
    for (struct rx_queue *rx_queue = dispatch->rx_queues;
         rx_queue < dispatch->rx_queues + dispatch->rx_queue_count; rx_queue++) {
        struct job *job = next_job(rx_queue);
        if (!job)
            continue;
        job->batch.block_count =
            (uint32_t)(counter_get(&rx_queue->lane->sealed) - rx_queue->blocks_dispatched);
        job->cause = dispatch->abandoned;
        add_job(rx_queue, job, NULL);
        rx_queue->jobs_judged++;
        moved = true;
    }
    return moved;
}

bool dispatch_step(struct dispatch *dispatch, uint64_t now_ns)
{
    bool moved = collect(dispatch, now_ns);
    bool abandoned = dispatch->abandoned != NOT_ABANDONED;
    if ((dispatch->generation->fault || abandoned) && !dispatch->generation->halted)
        halt(dispatch);
    if (abandoned)
        return discard(dispatch) || moved;
    /* An offer waits for the batches in flight, and no more are sent meanwhile. */
    if (dispatch->offered && dispatch->collected == dispatch->generation->submitted)
        take_offer(dispatch);
    uint64_t hold = dispatch->hold;
    if (hold % 2 && hold != dispatch->held &&
        dispatch->collected == dispatch->generation->submitted) {
        dispatch->held = hold;
        dispatch->has_news = true;
    }
    return (hold % 2 == 0 && !dispatch->offered && !dispatch->generation->halted &&
            send_batches(dispatch)) ||
           moved;
}
