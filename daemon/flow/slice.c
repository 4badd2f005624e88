#include "flow/slice.h"

#include "flow/history.h"

/* How many of each run's packets lie before a slice. */
static void find_cuts(const struct slicing *slicing, unsigned slice, uint32_t cuts[])
{
    const struct run *runs = slicing->runs;
    unsigned run_count = slicing->burst->run_count;
    uint64_t first_ns = UINT64_MAX;
    uint64_t last_ns = 0;
    for (const struct run *run = runs; run < runs + run_count; run++) {
        first_ns = run->count ? MIN(first_ns, run->views->first_ns) : first_ns;
        last_ns = run->count ? MAX(last_ns, run->last_ns) : last_ns;
    }
    last_ns = MIN(last_ns, slicing->burst->horizon_ns);
    first_ns = MIN(first_ns, last_ns);
    uint64_t time_ns = first_ns + (last_ns - first_ns) / slicing->slice_count * slice;
    for (unsigned i = 0; i < run_count; i++)
        cuts[i] = run_count == 1 || !slice || slice == slicing->slice_count
                      ? runs[i].taken * slice / slicing->slice_count
                      : run_count_until(&runs[i], time_ns);
}

static void place_cursor(struct cursor *cursor, const struct block_view *view, uint32_t index)
{
    *cursor = (struct cursor){view, index, view_first_verdict(view, index), cursor->left,
                              view_time(view, index)};
}

static void put_item(struct slicing *slicing, struct slice *slice, struct item item)
{
    struct bucket *bucket = &slice->buckets[item.flow_hash & FLOW_HASH_FRAGMENT
                                                ? FRAGMENT_BUCKET
                                                : item_shard(&item, slicing->shard_count)];
    if (bucket->count % CHUNK_ITEMS == 0) {
        *(bucket->count ? &slicing->next_chunks[bucket->last_chunk] : &bucket->first_chunk) =
            (uint16_t)slice->next_chunk;
        bucket->last_chunk = (uint16_t)slice->next_chunk++;
    }
    struct item *place = &slicing->chunks[bucket->last_chunk][bucket->count++ % CHUNK_ITEMS];
    __builtin_prefetch(place + 4, 1);
    *place = item;
}

/* Takes one packet, and then those in its view that are no later than `until_ns`. */
static void take_some(struct slicing *slicing, struct slice *slice, struct cursor *cursor,
                      uint64_t until_ns)
{
    const struct block_view *view = cursor->view;
    struct item item = {slice->clock_ns, .view = view->number};
    uint32_t index = cursor->index;
    uint32_t end = MIN(view->end, index + cursor->left);
    uint32_t verdict = cursor->verdict;
    uint32_t position = slice->position;
    do {
        __builtin_prefetch(&view->times[index + 64]);
        item.clock_ns = burst_time(slicing->burst, item.clock_ns, view_time(view, index));
        item.position = (uint16_t)position++;
        item.index = view->indexes ? view->indexes[index] : (uint16_t)index;
        item.flow_hash = 0;
        if (view->flow_hashes) {
            __builtin_prefetch(&view->flow_hashes[index + 64]);
            item.flow_hash = READ_ONCE(view->flow_hashes[index]);
        }
        item.rules = view_rules_at(view, &verdict, index);
        if (!item.flow_hash && !(item.rules & view->plan->all))
            continue;
        if (view->is_held) {
            __builtin_prefetch(&view->infos[index + 32]);
            item.held = slice->held_bytes;
            slice->held_bytes += view_held_bytes(view, view->infos[index].size);
            slice->held_count++;
        }
        put_item(slicing, slice, item);
    } while (++index < end && view_time(view, index) <= until_ns);

    slice->clock_ns = item.clock_ns;
    slice->position = position;
    cursor->left -= index - cursor->index;
    if (cursor->left && index == view->end)
        place_cursor(cursor, view + 1, view[1].first);
    else if (cursor->left)
        *cursor = (struct cursor){view, index, verdict, cursor->left, view_time(view, index)};
}

static void merge(struct slicing *slicing, struct slice *slice, struct cursor cursors[],
                  unsigned count)
{
    while (count) {
        uint64_t next_ns;
        struct cursor *oldest = cursor_oldest(cursors, count, &next_ns);
        take_some(slicing, slice, oldest, next_ns);
        if (!oldest->left)
            *oldest = cursors[--count];
    }
}

void slice_fill(void *context, unsigned number)
{
    struct slicing *slicing = context;
    const struct burst *burst = slicing->burst;
    struct slice slice = {.clock_ns = burst->clock_ns};
    struct cursor cursors[MAX_QUEUES];
    uint32_t starts[MAX_QUEUES];
    uint32_t ends[MAX_QUEUES];
    unsigned count = 0;
    find_cuts(slicing, number, starts);
    find_cuts(slicing, number + 1, ends);
    for (unsigned i = 0; i < burst->run_count; i++) {
        slice.position += starts[i];
        if (starts[i] == ends[i])
            continue;
        const struct block_view *view = slicing->runs[i].views;
        while (starts[i] >= view->before + view->end - view->first)
            view++;
        cursors[count].left = ends[i] - starts[i];
        place_cursor(&cursors[count++], view, view->first + starts[i] - view->before);
    }
    slice.next_chunk = slice.position / CHUNK_ITEMS + number * SLICE_SPARE_CHUNKS;
    merge(slicing, &slice, cursors, count);
    slicing->slices[number] = slice;
}

uint32_t slicing_count(const struct slicing *slicing, unsigned bucket)
{
    uint32_t count = 0;
    for (unsigned i = 0; i < slicing->slice_count; i++)
        count += slicing->slices[i].buckets[bucket].count;
    return count;
}

uint32_t slicing_collect(const struct slicing *slicing, unsigned bucket, struct item *to)
{
    struct item *item = to;
    uint64_t clock_ns = 0;
    for (const struct slice *slice = slicing->slices;
         slice < slicing->slices + slicing->slice_count; slice++) {
        uint32_t chunk = slice->buckets[bucket].first_chunk;
        for (uint32_t i = 0; i < slice->buckets[bucket].count; i++, item++) {
            if (i && i % CHUNK_ITEMS == 0)
                chunk = slicing->next_chunks[chunk];
            __builtin_prefetch(&slicing->chunks[chunk][i % CHUNK_ITEMS] + 16);
            *item = slicing->chunks[chunk][i % CHUNK_ITEMS];
            item->held += slice->held_before;
            item->clock_ns = MAX(item->clock_ns, clock_ns);
        }
        clock_ns = slicing->burst->own_time ? 0 : MAX(clock_ns, slice->clock_ns);
    }
    return (uint32_t)(item - to);
}
