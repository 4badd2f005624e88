#include "datapath/cuts.h"

static size_t first_milestone(const struct cuts *cuts, unsigned run)
{
    return (size_t)run * (BURST_PACKETS / cuts->burst->run_count / MILESTONE_PACKETS + 1);
}

static void set_milestones(void *context, unsigned number)
{
    struct cuts *cuts = context;
    const struct run *run = &cuts->burst->runs[number];
    struct milestone *milestone = &cuts->milestones[first_milestone(cuts, number)];
    uint32_t count = 0;
    for (const struct block_view *view = run->views;
         view < run->views + run->view_count && view->before < run->taken; view++) {
        uint32_t end = run_taken_end(run, view);
        uint32_t first = view_first_verdict(view, view->first);
        uint32_t stop = view->verdict_count;
        if (stop && READ_ONCE(view->verdicts[stop - 1].index) >= end)
            stop = view_first_verdict(view, end);
        stop = MIN(MAX(stop, first), first + end - view->first);
        for (uint32_t verdict = first + -count % MILESTONE_PACKETS; verdict < stop;
             verdict += MILESTONE_PACKETS)
            *milestone++ = (struct milestone){view_time(view, view_verdict_index(view, verdict)),
                                              view->number, verdict};
        count += stop - first;
    }
    cuts->counts[number] = count;
}

void cuts_make(struct cuts *cuts, const struct burst *burst, struct thread_pool *thread_pool)
{
    cuts->burst = burst;
    thread_pool_run(thread_pool, set_milestones, cuts, burst->run_count);
    struct cursor cursors[MAX_QUEUES]; /* with a run for an index, and a milestone for a verdict */
    unsigned count = 0;
    for (unsigned i = 0; i < burst->run_count; i++) {
        uint32_t first = (uint32_t)first_milestone(cuts, i);
        cursors[count] =
            (struct cursor){NULL, i, first, howmany(cuts->counts[i], MILESTONE_PACKETS),
                            cuts->milestones[first].time_ns};
        count += cuts->counts[i] != 0;
    }
    struct border border = cuts->borders[0] = (struct border){0};
    cuts->slice_count = 0;
    for (unsigned passed = 1; count; passed++) {
        uint64_t next_ns;
        struct cursor *oldest = cursor_oldest(cursors, count, &next_ns);
        border.time_ns = MAX(border.time_ns, oldest->time_ns);
        border.passed[oldest->index]++;
        if (--oldest->left)
            oldest->time_ns = cuts->milestones[++oldest->verdict].time_ns;
        else
            *oldest = cursors[--count];
        border.time_ns = count ? border.time_ns : UINT64_MAX;
        if (!count || passed % SLICE_MILESTONES == 0)
            cuts->borders[++cuts->slice_count] = border;
    }
}

/* Returns how many of the run's packets lie before the border. If there are more, the cursor is at
 * the next. */
static uint32_t find_border(const struct cuts *cuts, const struct border *border, unsigned run,
                            struct cursor *cursor)
{
    uint32_t passed = border->passed[run];
    uint32_t last = MAX(passed, 1) - 1;
    const struct milestone *milestone = &cuts->milestones[first_milestone(cuts, run) + last];
    uint32_t end = MIN(passed * MILESTONE_PACKETS, cuts->counts[run]);
    uint32_t place = last * MILESTONE_PACKETS;
    *cursor = (struct cursor){&cuts->burst->views[milestone->view], .verdict = milestone->verdict,
                              .time_ns = milestone->time_ns};
    while (place < end && cursor->time_ns <= border->time_ns && ++place < cuts->counts[run]) {
        cursor->verdict++;
        cursor_settle(cursor);
    }
    return place;
}

unsigned cuts_open(const struct cuts *cuts, unsigned slice, struct cursor cursors[])
{
    const struct border *border = &cuts->borders[slice];
    unsigned count = 0;
    for (unsigned i = 0; i < cuts->burst->run_count; i++) {
        struct cursor after;
        if (!cuts->counts[i])
            continue;
        uint32_t start = find_border(cuts, border, i, &cursors[count]);
        uint32_t end = find_border(cuts, border + 1, i, &after);
        cursors[count].left = end - start;
        count += end > start;
    }
    return count;
}
