#include "datapath/dispatch.h"

#include "datapath/history_queue.h"
#include "datapath/undecoded.h"

void dispatch_abandon(struct dispatch *dispatch, enum drop cause)
{
    enum drop none = NOT_ABANDONED;
    atomic_compare_exchange_strong(&dispatch->abandoned, &none, cause);
}

static bool collect(struct dispatch *dispatch, uint64_t now_ns)
{
    struct worker_channel *channel = dispatch->channel;
    uint64_t first = dispatch->collected;
    if (first < channel->submitted)
        dispatch->waited_ns += dispatch_time_waited(dispatch->looked_ns, now_ns);
    dispatch->looked_ns = now_ns;

    for (; dispatch->collected < channel->submitted; dispatch->collected++) {
        struct job *job = dispatch->flying[dispatch->collected % WORKER_RING_SLOTS];
        bool done = worker_ring_is_done(channel->ring, dispatch->collected);
        bool overdue = dispatch->waited_ns > channel->timeout_ns;
        enum fault fault = done      ? worker_channel_check(channel, &job->batch)
                           : overdue ? FAULT_TIMEOUT
                                     : FAULT_NONE;
        if (fault)
            worker_channel_fail(channel, fault);
        if (fault || !done)
            break;
        undecoded_count(dispatch->counters, worker_channel_results(channel, &job->batch),
                        channel->policy->shape, &job->batch);
        job->rx_queue->jobs_judged++;
        dispatch->waited_ns = 0;
    }
    return dispatch->collected != first;
}

/* Undoes every job in flight. */
static void halt(struct dispatch *dispatch)
{
    struct worker_channel *channel = dispatch->channel;
    for (; dispatch->collected < channel->submitted; dispatch->collected++) {
        const struct job *job = dispatch->flying[dispatch->collected % WORKER_RING_SLOTS];
        channel->suspects[channel->suspect_count++] = job->batch;
        channel->unfinished_jobs--;
        job->rx_queue->jobs_dispatched--;
        job->rx_queue->blocks_dispatched -= job->batch.block_count;
    }
    channel->halted = true;
    dispatch->has_news = true;
}

static void take_offer(struct dispatch *dispatch)
{
    struct worker_channel *next = atomic_exchange(&dispatch->offered, NULL);
    if (!next)
        return;
    dispatch->has_recovered |= dispatch->channel->fault != FAULT_NONE;
    next->next_live = dispatch->channel;
    dispatch->channel = next;
    dispatch->collected = next->submitted;
    dispatch->waited_ns = 0;
    dispatch->has_news = true;
}

void dispatch_retire(struct dispatch *dispatch)
{
    for (struct worker_channel **link = &dispatch->channel->next_live; *link;) {
        struct worker_channel *channel = *link;
        if (channel->unfinished_jobs ||
            history_queues_depend_on(channel->policy, dispatch->channel->policy)) {
            link = &channel->next_live;
            continue;
        }
        *link = channel->next_live;
        channel->retired = true;
        dispatch->has_news = true;
    }
}

/* Adds the receive queue's next blocks while they lie end to end and their results fit in `room`.
 */
static void fill_batch(const struct dispatch *dispatch, const struct rx_queue *rx_queue,
                       size_t room, struct batch *batch)
{
    const struct worker_channel *channel = dispatch->channel;
    const struct rx_ring *rx_ring = rx_queue->rx_ring;
    size_t most_bytes = MIN(channel->batch_bytes, rx_ring->settings.size_bytes / 4);
    uint64_t end =
        MIN(counter_get(&rx_ring->sealed), rx_queue->blocks_dispatched + BATCH_MAX_BLOCKS);
    batch->arena_offset = rx_ring_block(rx_ring, rx_queue->blocks_dispatched)->offset;
    batch->size_bytes = batch->block_count = batch->packet_count = 0;
    for (uint64_t number = rx_queue->blocks_dispatched; number < end; number++) {
        const struct block *block = rx_ring_block(rx_ring, number);
        struct batch_block place = {batch->size_bytes, batch->packet_count};
        batch->blocks[batch->block_count++] = place;
        batch->size_bytes += block->size_bytes;
        batch->packet_count += block->packet_count;
        if (block->offset != batch->arena_offset + place.offset ||
            (batch->block_count > 1 && batch->size_bytes > most_bytes) ||
            results_size(channel->policy->shape, batch) > room) {
            batch->block_count--;
            batch->size_bytes = place.offset;
            batch->packet_count = place.first_packet;
            return;
        }
    }
}

/* NULL if the receive queue has no block to send, or no room for another job. */
static struct job *next_job(struct rx_queue *rx_queue)
{
    if (rx_queue->blocks_dispatched == counter_get(&rx_queue->rx_ring->sealed) ||
        rx_queue->jobs_dispatched - rx_queue->jobs_finished == RX_QUEUE_JOBS)
        return NULL;
    return &rx_queue->jobs[rx_queue->jobs_dispatched % RX_QUEUE_JOBS];
}

static void add_job(struct rx_queue *rx_queue, struct job *job, struct worker_channel *channel)
{
    job->rx_queue = rx_queue;
    job->channel = channel;
    rx_queue->blocks_dispatched += job->batch.block_count;
    rx_queue->jobs_dispatched++;
}

/* Each receive queue has results of its own, so one that waits in the merge cannot starve the
 * receive queue that it is waiting for. */
static bool submit(struct dispatch *dispatch, struct rx_queue *rx_queue)
{
    struct worker_channel *channel = dispatch->channel;
    struct job *job = next_job(rx_queue);
    if (!job)
        return false;
    struct batch *batch = &job->batch;
    size_t ring = channel->results_bytes;
    uint64_t start = channel->results[rx_queue->number].used;
    size_t unused = channel->results[rx_queue->number].freed + ring - start;
    size_t to_wrap = ring - start % ring;
    fill_batch(dispatch, rx_queue, MIN(unused, to_wrap), batch);
    if (!batch->block_count && unused > to_wrap) {
        start += to_wrap;
        fill_batch(dispatch, rx_queue, unused - to_wrap, batch);
    }
    if (!batch->block_count)
        return false;

    struct worker_ring *worker_ring = channel->ring;
    const struct results_shape *shape = channel->policy->shape;
    batch->results_offset = rx_queue->number * ring + start % ring;
    batch->skipped = channel->aside;
    if (shape->kernel_count)
        *(uint32_t *)(worker_ring->results + batch->results_offset + RESULTS_RUNNING) = 0;
    job->results_end = channel->results[rx_queue->number].used = start + results_size(shape, batch);
    add_job(rx_queue, job, channel);
    channel->unfinished_jobs++;
    dispatch->flying[channel->submitted % WORKER_RING_SLOTS] = job;
    worker_ring_submit(worker_ring, channel->submitted++, batch);
    return true;
}

static bool send_batches(struct dispatch *dispatch)
{
    const struct worker_channel *channel = dispatch->channel;
    uint64_t first = channel->submitted;
    unsigned depth = channel->depth;
    for (unsigned idle = 0;
         idle < dispatch->rx_queue_count && channel->submitted - dispatch->collected < depth;) {
        idle = submit(dispatch, &dispatch->rx_queues[dispatch->next_rx_queue]) ? 0 : idle + 1;
        dispatch->next_rx_queue = (dispatch->next_rx_queue + 1) % dispatch->rx_queue_count;
    }
    return channel->submitted != first;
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
            (uint32_t)(counter_get(&rx_queue->rx_ring->sealed) - rx_queue->blocks_dispatched);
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
    if ((dispatch->channel->fault || abandoned) && !dispatch->channel->halted)
        halt(dispatch);
    if (abandoned)
        return discard(dispatch) || moved;
    /* An offer waits for the batches in flight, and no more are sent meanwhile. */
    if (dispatch->offered && dispatch->collected == dispatch->channel->submitted)
        take_offer(dispatch);
    uint64_t hold = dispatch->hold;
    if (hold % 2 && hold != dispatch->held && dispatch->collected == dispatch->channel->submitted) {
        dispatch->held = hold;
        dispatch->has_news = true;
    }
    return (hold % 2 == 0 && !dispatch->offered && !dispatch->channel->halted &&
            send_batches(dispatch)) ||
           moved;
}
