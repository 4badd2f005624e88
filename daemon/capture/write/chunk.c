#include "capture/write/chunk.h"

#include <string.h>

#include "block/look_ahead.h"
#include "capture/write/format_pcap.h"

/* The names of some rules. Neighbouring packets mostly have the same. */
struct comment {
    uint64_t rules;
    uint32_t size;
    char text[COMMENT_MAX_BYTES];
};

static void set_comment(struct comment *comment, const char *const *names, uint64_t rules)
{
    char *at = comment->text;
    for (comment->rules = rules; rules;) {
        const char *name = names[take_lowest_bit(&rules)];
        at = mempcpy(mempcpy(at, ", ", at == comment->text ? 0 : 2), name, strlen(name));
    }
    comment->size = (uint32_t)(at - comment->text);
}

static inline struct record record_of(const struct record_layout *layout,
                                      const struct sink_packets *given, uint32_t number,
                                      struct comment *comment)
{
    struct packet_metadata metadata = given->metadata[number];
    if (layout->has_comments && (metadata.rules & given->named) != comment->rules)
        set_comment(comment, given->names, metadata.rules & given->named);
    struct record record = {given->packets[number], metadata.interface, comment->size,
                            comment->text};
    record.packet.size = MIN(record.packet.size, layout->snaplen);
    return record;
}

INLINE void measure_with(__typeof__(pcap_record_measure) *measure,
                         const struct record_layout *layout, struct sink_batch *batch)
{
    struct comment comment;
    comment.rules = comment.size = 0;
    for (uint32_t first = 0, next = 0, end = 0; first < batch->given.count;) {
        struct chunk chunk = {0};
        for (; next < batch->given.count; next++) {
            struct record record = record_of(layout, &batch->given, next, &comment);
            size_t size_bytes = chunk.size_bytes + measure(&record);
            if (size_bytes > CHUNK_BYTES && next > first)
                break;
            chunk.size_bytes = (uint32_t)size_bytes;
        }
        for (end += (uint32_t)chunk_span(&chunk); first < next;)
            batch->ends[first++] = end;
    }
}

void chunks_measure(const struct record_layout *layout, struct sink_batch *batch)
{
    if (layout->coding == format_pcap.coding)
        measure_with(pcap_record_measure, layout, batch);
    else
        measure_with(layout->coding->measure, layout, batch);
}

INLINE size_t fill_with(__typeof__(pcap_record_encode) *encode, struct record_layout layout,
                        struct sink_batch *batch, uint8_t *to)
{
    const struct sink_packets given = batch->given;
    const uint32_t committed = batch->committed;
    struct look_ahead ahead =
        look_ahead_at(given.packets + batch->filled, committed - batch->filled, layout.snaplen);
    struct comment comment;
    comment.rules = comment.size = 0;
    size_t size_bytes = 0;
    for (uint32_t next = batch->filled; next < committed;) {
        uint8_t *records = to + size_bytes + sizeof(struct chunk);
        struct chunk chunk = {records, .lost_before = batch->given.lost_before};
        batch->given.lost_before = 0;
        for (uint32_t end = batch->ends[next]; next < committed && batch->ends[next] == end;
             next++) {
            struct record record = record_of(&layout, &given, next, &comment);
            look_ahead_pass(&ahead, record.packet.size);
            chunk.size_bytes += (uint32_t)encode(&layout, &record, records + chunk.size_bytes);
            chunk.has_nanoseconds = chunk.has_nanoseconds || record.packet.time_ns % US;
            chunk.interfaces |= interface_bit(record.interface);
            time_range_add(&chunk.packets, time_range_of(record.packet.time_ns));
        }
        chunk.is_past_2106 = chunk.packets.last_ns / SECOND > UINT32_MAX;
        *(struct chunk *)(to + size_bytes) = chunk;
        size_bytes += chunk_span(&chunk);
    }
    return size_bytes;
}

size_t chunks_fill(const struct record_layout *layout, struct sink_batch *batch, uint8_t *to)
{
    return layout->coding == format_pcap.coding
               ? fill_with(pcap_record_encode, *layout, batch, to)
               : fill_with(layout->coding->encode, *layout, batch, to);
}

struct chunk chunk_take_first(struct chunk *chunk, const struct record_layout *layout)
{
    struct chunk first = *chunk;
    struct record record;
    first.size_bytes = (uint32_t)layout->coding->decode(layout, chunk->records, &record);
    first.packets = time_range_of(record.packet.time_ns);
    first.interfaces = interface_bit(record.interface);
    chunk->records += first.size_bytes;
    chunk->size_bytes -= first.size_bytes;
    chunk->packets.count--;
    chunk->lost_before = 0;
    return first;
}
