#include "datapath/rx_queue.h"

static const struct job *first_job(const struct rx_queue *rx_queue)
{
    return &rx_queue->jobs[rx_queue->jobs_finished % RX_QUEUE_JOBS];
}

static void finish_block(struct rx_queue *rx_queue)
{
    const struct job *job = first_job(rx_queue);
    rx_queue->passed = 0;
    rx_queue->blocks_finished++;
    if (++rx_queue->block_in_job < job->batch.block_count)
        return;
    rx_queue->block_in_job = 0;
    rx_queue->jobs_finished++;
    if (job->channel) {
        job->channel->results[rx_queue->number].freed = job->results_end;
        job->channel->unfinished_jobs--;
    }
}

static bool has_report(const struct job *job, uint32_t block_in_job)
{
    return results_events(worker_channel_results(job->channel, &job->batch),
                          job->channel->policy->shape, &job->batch, block_in_job);
}

static bool is_wanted(const struct job *job, uint32_t block_in_job)
{
    uint32_t count;
    results_verdicts(worker_channel_results(job->channel, &job->batch), &job->batch, block_in_job,
                     &count);
    return count || has_report(job, block_in_job);
}

/* These need not wait for any other queue. */
static void skip_unwanted(struct rx_queue *rx_queue, bool wants_all, struct counters *counters)
{
    while (rx_queue->jobs_finished < rx_queue->jobs_judged) {
        const struct job *job = first_job(rx_queue);
        if (job->channel && (wants_all || is_wanted(job, rx_queue->block_in_job)))
            return;
        counter_add(job->channel ? &counters->filtered : &counters->unjudged[job->cause],
                    rx_ring_block(rx_queue->rx_ring, rx_queue->blocks_finished)->packet_count -
                        rx_queue->passed);
        finish_block(rx_queue);
    }
}

/* From the block of that number on. */
static enum rx_queue_state look_ahead(const struct rx_queue *rx_queue, uint64_t number,
                                      uint64_t *earliest_ns)
{
    /* In this order: a block that is sealed meanwhile is then either seen or above the watermark.
     */
    const struct rx_ring *rx_ring = rx_queue->rx_ring;
    bool ended = rx_ring->ended;
    uint64_t watermark_ns = counter_get(&rx_ring->watermark_ns);
    if (number < counter_get(&rx_ring->sealed)) {
        *earliest_ns = rx_ring_block(rx_ring, number)->first_ns;
        return RX_QUEUE_SEALED;
    }
    *earliest_ns = ended ? UINT64_MAX : watermark_ns;
    return ended ? RX_QUEUE_ENDED : RX_QUEUE_QUIET;
}

static void view_block(struct block_view *view, const struct job *job, uint32_t block_in_job,
                       const struct block *block, const struct offer_terms *terms)
{
    const struct rx_ring *rx_ring = job->rx_queue->rx_ring;
    const struct policy *policy = job->channel->policy;
    uint32_t port = rx_ring->settings.port;
    *view = (struct block_view){
        .policy = policy,
        .plan = &policy->flows,
        .shape = policy->shape,
        .batch = &job->batch,
        .results = worker_channel_results(job->channel, &job->batch),
        .block_in_batch = block_in_job,
        .block = (const uint8_t *)rx_ring_header(rx_ring, block),
        .clock_offset = terms->uses_packet_time ? 0 : block->wall_offset,
        .first_ns = block->first_ns + (terms->uses_packet_time ? block->wall_offset : 0),
        .end = block->packet_count,
        .port = port,
        .link_type = block->link_type,
        .queue = (uint16_t)rx_ring->settings.queue,
        .is_held = terms->has_history && (terms->holds_all || policy->flows.held_ports >> port & 1),
    };
    view->verdicts =
        results_verdicts(view->results, &job->batch, block_in_job, &view->verdict_count);
    view->verdict_count = MIN(view->verdict_count, block->packet_count);
    view->infos = (const struct gpucap_info *)(view->block + block->info_offset);
    view->times = (const uint64_t *)(view->infos + block->packet_count);
    if (!policy->shape->flow_request.wants)
        return;
    struct flow_places places = results_flows(policy->shape, &job->batch);
    uint32_t first = job->batch.blocks[block_in_job].first_packet;
    view->metadata = (const struct flow_metadata *)(view->results + places.metadata) + first;
    if (policy->shape->flow_request.wants & FLOW_REQUEST_SIGNATURES)
        view->signatures = (struct signature *)(view->results + places.signatures) + first;
    view->name_hashes = (uint32_t *)(view->results + places.name_hashes) + first;
    view->expressed = (const uint64_t *)(view->results + places.expressed) + first;
    if (policy->shape->flow_request.wants & FLOW_REQUEST_KEYS)
        view->flow_hashes = (uint32_t *)(view->results + places.flow_hashes) + first;
}

/* Shortens a view to what takes no more than `room` in the history, and returns what it takes. */
static size_t fit_history(struct block_view *view, const struct block *block, size_t room)
{
    size_t most = (block->size_bytes + (size_t)block->packet_count * 2 * held_bytes_for(0)) *
                  (1 + (size_t)__builtin_popcountll(view_held_edits(view)));
    if (most <= RUN_BYTES)
        return most;
    size_t taken = 0;
    for (uint32_t index = view->first; index < view->end; index++) {
        taken += view_held_bytes(view, view->infos[index].size);
        if (taken > room)
            view->end = index;
    }
    return view->end == view->first ? taken : MIN(taken, room);
}

enum rx_queue_state rx_queue_offer(struct rx_queue *rx_queue, const struct offer_terms *terms,
                                   struct counters *counters, struct run *run,
                                   uint64_t *earliest_ns)
{
    bool wants_all = terms->tracks_flows || terms->finds_names || terms->dedups || terms->balances;
    skip_unwanted(rx_queue, wants_all, counters);
    uint64_t number = rx_queue->blocks_finished;
    uint64_t job_number = rx_queue->jobs_finished;
    uint32_t block_in_job = rx_queue->block_in_job;
    size_t verdicts = 0;
    size_t size_bytes = 0;
    size_t held_bytes = 0;
    for (run->view_count = 0; job_number < rx_queue->jobs_judged && run->view_count < RUN_VIEWS;
         number++) {
        const struct job *job = &rx_queue->jobs[job_number % RX_QUEUE_JOBS];
        const struct block *block = rx_ring_block(rx_queue->rx_ring, number);
        struct block_view *view = &run->views[run->view_count];
        if (!job->channel)
            break;
        view_block(view, job, block_in_job, block, terms);
        verdicts += wants_all ? block->packet_count : view->verdict_count;
        size_bytes += block->size_bytes;
        /* The ring is released only after the burst. A block's report is told before the burst's
         * packets, so no earlier block may be among them. */
        if (run->view_count &&
            (verdicts > terms->most || size_bytes > rx_queue->rx_ring->settings.size_bytes / 4 ||
             has_report(job, block_in_job)))
            break;
        if (!run->view_count && (view->first = rx_queue->passed))
            view->first_ns = view_time(view, view->first);
        if (view->is_held &&
            (held_bytes += fit_history(view, block, RUN_BYTES - held_bytes)) > RUN_BYTES)
            break;
        run->view_count++;
        if (view->end < block->packet_count) {
            *earliest_ns = view_time(view, view->end);
            return RX_QUEUE_SEALED;
        }
        if (++block_in_job == job->batch.block_count) {
            block_in_job = 0;
            job_number++;
        }
    }
    return look_ahead(rx_queue, number, earliest_ns);
}

void rx_queue_release(struct rx_queue *rx_queue, const struct run *run)
{
    for (const struct block_view *view = run->views; view < run->views + run->view_count; view++) {
        rx_queue->passed = view->end;
        if (view->end == rx_ring_block(rx_queue->rx_ring, rx_queue->blocks_finished)->packet_count)
            finish_block(rx_queue);
    }
    if (rx_queue->blocks_finished != counter_get(&rx_queue->rx_ring->released))
        rx_ring_release(rx_queue->rx_ring, rx_queue->blocks_finished);
}
