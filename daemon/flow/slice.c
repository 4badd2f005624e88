#include "flow/slice.h"

#include "flow/history_copy.h"

#define LOOK_AHEAD 16

/* Returns the number of the bucket's next item. */
static uint32_t extend(struct slicing *slicing, struct slice *slice, struct bucket *bucket)
{
    if (bucket->count % CHUNK_ITEMS == 0) {
        *(bucket->count ? &slicing->next_chunks[bucket->last_chunk] : &bucket->first_chunk) =
            (uint16_t)slice->next_chunk;
        bucket->last_chunk = (uint16_t)slice->next_chunk++;
    }
    return bucket->last_chunk * CHUNK_ITEMS + bucket->count++ % CHUNK_ITEMS;
}

static void take_stretch(struct slicing *slicing, struct slice *slice, struct stretch stretch)
{
    const struct block_view view = *stretch.view;
    uint64_t clock_ns = slice->clock_ns;
    uint32_t position = slice->position;
    for (uint32_t i = stretch.first; i < stretch.end; i++, position++) {
        struct verdict verdict = view.verdicts[i];
        uint32_t flow_hash = 0;
        uint32_t number = NO_ITEM;
        clock_ns = flow_clock_read(slicing->clock, clock_ns, view_time(&view, verdict.index));
        if (view.flow_hashes) {
            __builtin_prefetch(
                &view.flow_hashes[view.verdicts[MIN(i + LOOK_AHEAD, view.verdict_count - 1)]
                                      .index]);
            flow_hash = READ_ONCE(view.flow_hashes[verdict.index]);
        }
        if (flow_hash || (verdict.rules & view.plan->all)) {
            unsigned bucket = flow_hash & FLOW_HASH_FRAGMENT
                                  ? FRAGMENT_BUCKET
                                  : shard_of(flow_hash, position, slicing->shard_count);
            number = extend(slicing, slice, &slice->buckets[bucket]);
            __builtin_prefetch(&slicing->items[number] + 4, 1);
            slicing->items[number] = (struct item){
                clock_ns,           verdict.rules,           flow_hash,   slice->held_bytes,
                (uint16_t)position, (uint16_t)verdict.index, view.number, .number = number};
        }
        if (view.is_held)
            slicing->item_numbers[view.place + verdict.index - view.first] = number;
        if (view.is_held && number != NO_ITEM) {
            slice->held_bytes += view_held_bytes(&view, view.infos[verdict.index].size);
            slice->held_count++;
        }
    }
    slice->clock_ns = clock_ns;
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
        for (uint32_t left = slice->buckets[bucket].count; left;) {
            const struct item *from = &slicing->items[(size_t)chunk * CHUNK_ITEMS];
            uint32_t count = MIN(left, CHUNK_ITEMS);
            left -= count;
            chunk = left ? slicing->next_chunks[chunk] : chunk;
            for (uint32_t i = 0; i < count; i++, item++) {
                __builtin_prefetch(&slicing->items[chunk * CHUNK_ITEMS + i]);
                *item = from[i];
                item->held = from[i].held + slice->held_before;
                item->clock_ns = MAX(from[i].clock_ns, clock_ns);
            }
        }
        clock_ns = slicing->clock->uses_packet_time ? 0 : MAX(clock_ns, slice->clock_ns);
    }
    return (uint32_t)(item - to);
}
