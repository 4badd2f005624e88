#include "flow/burst.h"

uint32_t run_count_until(const struct run *run, uint64_t time_ns)
{
    if (!run->count || run->last_ns <= time_ns)
        return run->count;
    const struct block_view *view = run->views;
    while (view + 1 < run->views + run->view_count && view[1].first_ns <= time_ns)
        view++;
    uint32_t low = view->first;
    for (uint32_t high = view->first_ns <= time_ns ? view->end : low; low < high;) {
        uint32_t middle = (low + high) / 2;
        __builtin_prefetch(&view->times[(low + middle) / 2]);
        __builtin_prefetch(&view->times[(middle + high) / 2]);
        if (view_time(view, middle) <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return view->before + low - view->first;
}

uint32_t view_first_verdict(const struct block_view *view, uint32_t index)
{
    uint32_t low = 0;
    for (uint32_t high = index ? view->verdict_count : 0; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (READ_ONCE(view->verdicts[middle].index) < index)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint32_t view_ask_kernel(const struct block_view *view, uint32_t index, uint64_t rules,
                         unsigned rule, struct packet *edited)
{
    const struct flow_rule *asked = &view->plan->rules[rule];
    if (!(rules >> asked->kernel_bit & 1) || view->batch->skipped >> asked->kernel & 1)
        return 0;
    struct kernel_places places = results_kernel(view->shape, view->batch, asked->kernel);
    const struct kernel_verdict *answer =
        (const struct kernel_verdict *)(view->results + places.answers) + view->first_packet +
        index;
    if (edited) {
        uint32_t size = READ_ONCE(answer->size);
        *edited = view_packet(view, index);
        edited->size = MIN(size, edited->size);
        if (view->shape->rewriting >> asked->kernel & 1)
            edited->data =
                view->results + places.edited + view->block_offset + view->infos[index].offset;
    }
    return READ_ONCE(answer->send_to) & asked->granted;
}

/* A file has one run. */
static void move_file_clock(struct burst *burst)
{
    const struct run *run = burst->runs;
    uint32_t skipped = run->taken - MIN(run->taken, FILE_CLOCK_STAMPS);
    burst->stamp_count += skipped;
    for (const struct block_view *view = run->views;
         view < run->views + run->view_count && view->before < run->taken; view++)
        for (uint32_t index = view->first + skipped - MIN(skipped, view->before);
             index < run_taken_end(run, view); index++)
            burst->stamps[burst->stamp_count++ % FILE_CLOCK_STAMPS] = view_time(view, index);
    struct stamp_range range = {0};
    while (range.count < MIN(burst->stamp_count, FILE_CLOCK_STAMPS))
        stamp_range_add(&range, burst->stamps[range.count]);
    file_clock_move(&burst->file_clock, range);
    burst->clock_ns = burst->file_clock.elapsed_ns;
}

uint64_t burst_take(struct burst *burst)
{
    uint64_t first_ns = UINT64_MAX;
    burst->packet_count = 0;
    for (struct run *run = burst->runs; run < burst->runs + burst->run_count; run++) {
        run->taken = run_count_until(run, burst->horizon_ns);
        burst->packet_count += run->taken;
        first_ns = run->count ? MIN(first_ns, run->views->first_ns) : first_ns;
        for (struct block_view *view = run->views; view < run->views + run->view_count; view++)
            view->number = (uint16_t)(view - burst->views);
    }
    first_ns = burst_time(burst, burst->clock_ns, first_ns);
    if (!burst->own_time)
        return first_ns;
    first_ns = burst->stamp_count ? burst->clock_ns : first_ns;
    move_file_clock(burst);
    return MIN(first_ns, burst->clock_ns);
}
