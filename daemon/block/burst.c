#include "block/burst.h"

struct kernel_answer view_answer(const struct block_view *view, uint32_t index, unsigned kernel,
                                 struct packet *edited)
{
    struct kernel_places places = results_kernel(view->shape, view->batch, kernel);
    struct batch_block block = view->batch->blocks[view->block_in_batch];
    const struct kernel_verdict *answer =
        (const struct kernel_verdict *)(view->results + places.answers) + block.first_packet +
        index;
    uint32_t size = READ_ONCE(answer->size);
    *edited = view_packet(view, index);
    edited->size = MIN(size, edited->size);
    if (view->shape->rewriting >> kernel & 1)
        edited->data = view->results + places.edited + block.offset + view->infos[index].offset;
    struct record_shape shape = view->shape->records[kernel];
    uint32_t emitted = shape.most ? READ_ONCE(answer->emitted) : 0;
    uint32_t first = READ_ONCE(answer->first_record);
    uint32_t count = MIN(emitted, shape.most);
    first = MIN(first, view->batch->packet_count * shape.most - count);
    return (struct kernel_answer){
        READ_ONCE(answer->send_to), count, emitted - count, shape.size_bytes,
        view->results + places.records + (size_t)first * shape.size_bytes};
}

uint32_t view_regex_entry(const struct block_view *view, uint32_t index, uint64_t rules)
{
    const uint16_t *entries =
        (const uint16_t *)(view->results + results_entries(view->shape, view->batch, rules));
    return READ_ONCE(entries[view->batch->blocks[view->block_in_batch].first_packet + index]);
}

/* How many of the view's verdicts are for packets before that one. */
static uint32_t count_verdicts(const struct block_view *view, uint32_t index)
{
    uint32_t low = 0;
    for (uint32_t high = view->verdict_count; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (READ_ONCE(view->verdicts[middle].index) < index)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void trim_run(struct run *run, uint64_t horizon_ns)
{
    unsigned count = 0;
    while (count < run->view_count && run->views[count].first_ns <= horizon_ns)
        count++;
    if (!(run->view_count = count))
        return;
    struct block_view *view = &run->views[count - 1];
    uint32_t low = view->first + 1;
    for (uint32_t high = view->end; low < high;) {
        uint32_t middle = (low + high) / 2;
        __builtin_prefetch(&view->times[(low + middle) / 2]);
        __builtin_prefetch(&view->times[(middle + high) / 2]);
        if (view_time(view, middle) <= horizon_ns)
            low = middle + 1;
        else
            high = middle;
    }
    view->end = low;
    run->last_ns = view_time(view, low - 1);
}

static void trim_verdicts(struct block_view *view)
{
    if (view->verdict_count &&
        READ_ONCE(view->verdicts[view->verdict_count - 1].index) >= view->end)
        view->verdict_count = count_verdicts(view, view->end);
    uint32_t passed = view->first ? count_verdicts(view, view->first) : 0;
    view->verdicts += passed;
    view->verdict_count = MIN(view->verdict_count - passed, view->end - view->first);
}

void burst_trim(struct burst *burst)
{
    burst->packet_count = burst->view_count = 0;
    for (struct run *run = burst->runs; run < burst->runs + burst->run_count; run++) {
        if (run->last_ns > burst->horizon_ns)
            trim_run(run, burst->horizon_ns);
        for (struct block_view *view = run->views; view < run->views + run->view_count; view++) {
            trim_verdicts(view);
            view->number = (uint16_t)(view - burst->views);
            view->place = burst->packet_count;
            burst->packet_count += view->end - view->first;
            burst->taken[burst->view_count++] = view;
        }
    }
}
