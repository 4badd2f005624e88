#include "block/merge.h"

#include "base/prefetch.h"

#define THREAD_POOL_PACKETS_LEAST 8192
#define SLICE_SAMPLES_LEAST 2
#define PREFETCH_PACKETS_MOST 512

/* Once its verdict has moved on, in a run that has more. */
static void settle(struct merge_cursor *cursor)
{
    for (; cursor->verdict == cursor->view->verdict_count; cursor->view++)
        cursor->verdict = 0;
    cursor->time_ns = view_time(cursor->view, view_index(cursor->view, cursor->verdict));
}

/* Also gives the next oldest time. */
static struct merge_cursor *find_oldest(struct merge_cursor cursors[], unsigned count,
                                        uint64_t *next_ns)
{
    struct merge_cursor *oldest = cursors;
    *next_ns = UINT64_MAX;
    for (struct merge_cursor *cursor = cursors + 1; cursor < cursors + count; cursor++) {
        *next_ns = MIN(*next_ns, MAX(cursor->time_ns, oldest->time_ns));
        oldest = cursor->time_ns < oldest->time_ns ? cursor : oldest;
    }
    return oldest;
}

static void take_samples(void *context, unsigned number)
{
    struct merge *merge = context;
    const struct run *run = &merge->runs[number];
    struct merge_cursor *sample = &merge->samples[merge->first_samples[number]];
    uint32_t count = 0;
    for (const struct block_view *view = run->views; view < run->views + run->view_count; view++) {
        for (uint32_t verdict = -count % SAMPLE_PACKETS; verdict < view->verdict_count;
             verdict += SAMPLE_PACKETS)
            *sample++ =
                (struct merge_cursor){view, verdict, 0, view_time(view, view_index(view, verdict))};
        count += view->verdict_count;
    }
}

static void set_borders(struct merge *merge, unsigned slice_samples)
{
    /* Each has a run's number for a verdict, and counts its samples. */
    struct merge_cursor cursors[MAX_QUEUES];
    unsigned count = 0;
    for (unsigned run = 0; run < merge->run_count; run++)
        if (merge->counts[run])
            cursors[count++] =
                (struct merge_cursor){NULL, run, howmany(merge->counts[run], SAMPLE_PACKETS),
                                      merge->samples[merge->first_samples[run]].time_ns};
    struct merge_border border = merge->borders[0] = (struct merge_border){0};
    merge->slice_count = 0;
    for (unsigned passed = 1; count; passed++) {
        uint64_t next_ns;
        struct merge_cursor *oldest = find_oldest(cursors, count, &next_ns);
        unsigned run = oldest->verdict;
        border.time_ns = MAX(border.time_ns, oldest->time_ns);
        border.passed[run]++;
        if (--oldest->left)
            oldest->time_ns =
                merge->samples[merge->first_samples[run] + border.passed[run]].time_ns;
        else
            *oldest = cursors[--count];
        border.time_ns = count ? border.time_ns : UINT64_MAX;
        if (!count || passed % slice_samples == 0)
            merge->borders[++merge->slice_count] = border;
    }
}

void merge_split(struct merge *merge, const struct run runs[], unsigned run_count,
                 unsigned wanted_slices, unsigned most_slices, struct thread_pool *thread_pool)
{
    uint32_t sample_count = 0;
    uint32_t packet_count = 0;
    merge->runs = runs;
    merge->run_count = run_count;
    merge->slice_count = 1;
    for (unsigned run = 0; run < run_count; run++) {
        merge->counts[run] = 0;
        for (unsigned i = 0; i < runs[run].view_count; i++)
            merge->counts[run] += runs[run].views[i].verdict_count;
        merge->first_samples[run] = sample_count;
        sample_count += howmany(merge->counts[run], SAMPLE_PACKETS);
        packet_count += merge->counts[run];
    }
    unsigned slice_samples =
        MIN(MAX(howmany(sample_count, wanted_slices), SLICE_SAMPLES_LEAST), SLICE_SAMPLES);
    if (most_slices == 1 || packet_count <= 2 * slice_samples * SAMPLE_PACKETS)
        return;
    thread_pool_run(packet_count >= THREAD_POOL_PACKETS_LEAST ? thread_pool : NULL, take_samples,
                    merge, run_count);
    set_borders(merge, MAX(slice_samples, howmany(sample_count, most_slices)));
}

/* Returns how many of the run's packets lie before the slice. If there are more, the cursor is at
 * the next. */
static uint32_t find_start(const struct merge *merge, unsigned slice, unsigned run,
                           struct merge_cursor *cursor)
{
    if (slice == merge->slice_count)
        return merge->counts[run];
    const struct merge_border *border = &merge->borders[slice];
    uint32_t passed = slice ? border->passed[run] : 0;
    if (!passed) {
        *cursor = (struct merge_cursor){.view = merge->runs[run].views};
        settle(cursor);
        return 0;
    }
    uint32_t end = MIN(passed * SAMPLE_PACKETS, merge->counts[run]);
    uint32_t place = (passed - 1) * SAMPLE_PACKETS;
    *cursor = merge->samples[merge->first_samples[run] + passed - 1];
    while (place < end && cursor->time_ns <= border->time_ns && ++place < merge->counts[run]) {
        cursor->verdict++;
        settle(cursor);
    }
    return place;
}

/* A block has left every cache, so the reads for all of a view's packets are started together. */
static void prefetch(const struct merge_reader *reader, const struct merge_cursor *cursor)
{
    const struct block_view *view = cursor->view;
    uint32_t end = MIN(view->verdict_count, cursor->verdict + cursor->left);
    uint32_t step = view->verdict_count == view->end - view->first
                        ? CACHE_LINE / (uint32_t)sizeof *view->infos
                        : 1;
    for (uint32_t verdict = cursor->verdict; verdict < end; verdict += step) {
        uint32_t index = view_index(view, verdict);
        __builtin_prefetch(&view->times[index]);
        if (reader->prefetches_infos)
            __builtin_prefetch(&view->infos[index]);
    }
}

/* Everything that the slice reads of a run in which all packets are wanted, and of another run the
 * verdicts. Finding the slice's ends would otherwise wait for one line after another. */
static void prefetch_run(const struct merge *merge, unsigned slice, unsigned run,
                         const struct merge_reader *reader)
{
    uint32_t first = MAX(merge->borders[slice].passed[run], 1) - 1u;
    uint32_t end = MIN(merge->borders[slice + 1].passed[run] * SAMPLE_PACKETS, merge->counts[run]);
    const struct merge_cursor *sample = &merge->samples[merge->first_samples[run] + first];
    uint32_t left = MIN(end - first * SAMPLE_PACKETS, PREFETCH_PACKETS_MOST);
    uint32_t verdict = sample->verdict;
    for (const struct block_view *view = sample->view; left; view++, verdict = 0) {
        uint32_t count = MIN(left, view->verdict_count - verdict);
        left -= count;
        prefetch_bytes_far(view->verdicts + verdict, count * sizeof *view->verdicts);
        if (view->verdict_count < view->end - view->first)
            continue;
        prefetch_bytes_far(view->times + view->first + verdict, count * sizeof *view->times);
        if (reader->prefetches_infos)
            prefetch_bytes_far(view->infos + view->first + verdict, count * sizeof *view->infos);
        if (reader->prefetches_infos && view->signatures)
            prefetch_bytes_far(view->signatures + view->first + verdict,
                               count * sizeof *view->signatures);
    }
}

uint32_t merge_open(const struct merge *merge, unsigned slice, struct merge_reader *reader)
{
    uint32_t before = 0;
    reader->count = 0;
    for (unsigned run = 0; merge->slice_count > 1 && run < merge->run_count; run++)
        if (merge->counts[run])
            prefetch_run(merge, slice, run, reader);
    for (unsigned run = 0; run < merge->run_count; run++) {
        if (!merge->counts[run])
            continue;
        struct merge_cursor *cursor = &reader->cursors[reader->count];
        uint32_t start = find_start(merge, slice, run, cursor);
        uint32_t end = find_start(merge, slice + 1, run, &(struct merge_cursor){0});
        before += start;
        if (end <= start)
            continue;
        cursor->left = end - start;
        prefetch(reader, cursor);
        reader->count++;
    }
    return before;
}

bool merge_next(struct merge_reader *reader, struct stretch *stretch)
{
    if (!reader->count)
        return false;
    uint64_t next_ns;
    struct merge_cursor *cursor = find_oldest(reader->cursors, reader->count, &next_ns);
    const struct block_view *view = cursor->view;
    uint32_t most = MIN(view->verdict_count, cursor->verdict + cursor->left);
    uint32_t end = reader->count == 1 ? most : cursor->verdict + 1;
    while (end < most && view_time(view, view_index(view, end)) <= next_ns)
        end++;
    *stretch = (struct stretch){view, cursor->verdict, end};
    cursor->left -= end - cursor->verdict;
    cursor->verdict = end;
    if (!cursor->left) {
        *cursor = reader->cursors[--reader->count];
        return true;
    }
    settle(cursor);
    if (cursor->view != view)
        prefetch(reader, cursor);
    return true;
}
