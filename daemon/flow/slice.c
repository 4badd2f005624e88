#include "flow/slice.h"

#include "flow/history.h"

#define LOOK_AHEAD 16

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

static void take_stretch(struct slicing *slicing, struct slice *slice, struct stretch stretch)
{
    const struct block_view *view = stretch.view;
    struct item item = {slice->clock_ns, .view = view->number};
    uint32_t position = slice->position;
    for (uint32_t i = stretch.first; i < stretch.end; i++) {
        uint32_t index = view->verdicts[i].index;
        uint32_t ahead = view->verdicts[MIN(i + LOOK_AHEAD, view->verdict_count - 1)].index;
        item.clock_ns = flow_clock_read(slicing->clock, item.clock_ns, view_time(view, index));
        item.position = (uint16_t)position++;
        item.index = (uint16_t)index;
        item.rules = view->verdicts[i].rules;
        item.flow_hash = 0;
        if (view->flow_hashes) {
            __builtin_prefetch(&view->flow_hashes[ahead]);
            item.flow_hash = READ_ONCE(view->flow_hashes[index]);
        }
        if (!item.flow_hash && !(item.rules & view->plan->all))
            continue;
        if (view->is_held) {
            item.held = slice->held_bytes;
            slice->held_bytes += view_held_bytes(view, view->infos[index].size);
            slice->held_count++;
        }
        put_item(slicing, slice, item);
    }
    slice->clock_ns = item.clock_ns;
    slice->position = position;
}

void slice_fill(void *context, unsigned number)
{
    struct slicing *slicing = context;
    struct merge_reader reader;
    reader.prefetches_infos = slicing->has_history;
    struct slice slice = {.position = merge_open(&slicing->merge, number, &reader),
                          .clock_ns = slicing->clock->time_ns};
    slice.next_chunk = slice.position / CHUNK_ITEMS + number * SLICE_SPARE_CHUNKS;
    for (struct stretch stretch; merge_next(&reader, &stretch);)
        take_stretch(slicing, &slice, stretch);
    slicing->slices[number] = slice;
}

uint32_t slicing_count(const struct slicing *slicing, unsigned bucket)
{
    uint32_t count = 0;
    for (unsigned i = 0; i < slicing->merge.slice_count; i++)
        count += slicing->slices[i].buckets[bucket].count;
    return count;
}

uint32_t slicing_collect(const struct slicing *slicing, unsigned bucket, struct item *to)
{
    struct item *item = to;
    uint64_t clock_ns = 0;
    for (const struct slice *slice = slicing->slices;
         slice < slicing->slices + slicing->merge.slice_count; slice++) {
        uint32_t chunk = slice->buckets[bucket].first_chunk;
        for (uint32_t i = 0; i < slice->buckets[bucket].count; i++, item++) {
            if (i && i % CHUNK_ITEMS == 0)
                chunk = slicing->next_chunks[chunk];
            __builtin_prefetch(&slicing->chunks[chunk][i % CHUNK_ITEMS] + 16);
            *item = slicing->chunks[chunk][i % CHUNK_ITEMS];
            item->held += slice->held_before;
            item->clock_ns = MAX(item->clock_ns, clock_ns);
        }
        clock_ns = slicing->clock->uses_packet_time ? 0 : MAX(clock_ns, slice->clock_ns);
    }
    return (uint32_t)(item - to);
}
