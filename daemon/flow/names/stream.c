#include "flow/names/stream.h"

/* Enough for what SMTP, IMAP or a database says before it starts TLS. */
#define UNKNOWN_MOST_BYTES 512
/* One wild sequence number ends nothing. */
#define STRAYS_MOST 8
/* Any segment may start the second reader afresh, over bytes that it has read before. */
#define SECOND_DRAIN_BYTES (2 * KIB)

void stream_init(struct stream *stream, const struct segment *segment, bool is_dns)
{
    *stream = (struct stream){.main = reader_at(segment->sequence, is_dns),
                              .window.base = segment->sequence};
}

static bool continues(const struct segment *segment, const struct reader *reader)
{
    return reader_is_alive(reader) && reader->next - segment->sequence < segment->size;
}

static void restart(struct reader *reader, struct meter *meter, uint32_t sequence)
{
    reader_clear(reader, meter);
    *reader = reader_at(sequence, reader->is_dns);
}

/* Gives a reader what it lacks of a segment that continues it. If it cannot make sense of that, a
 * message may still start with the segment. */
static void feed(struct reader *reader, struct reading *reading, const struct segment *segment)
{
    uint32_t known = reader->next - segment->sequence;
    reading->is_alone = !known && reader->state == READER_ANY && !reader->pending;
    reader_feed(reader, reading, segment->payload + known, segment->size - known);
    if (reader->state == READER_UNKNOWN && !reading->is_alone) {
        restart(reader, reading->listener->meter, segment->sequence);
        reading->is_alone = true;
        reader_feed(reader, reading, segment->payload, segment->size);
    }
    reading->is_alone = false;
}

/* Gives it what the window has for it, up to so many bytes. */
static void drain(struct reader *reader, struct reading *reading, const struct byte_window *window,
                  uint32_t most)
{
    const uint8_t *bytes;
    uint32_t size;
    while (most && reader_is_alive(reader) && (size = window_get(window, reader->next, &bytes))) {
        size = MIN(size, most);
        most -= size;
        reader_feed(reader, reading, bytes, size);
    }
}

static void take_in_place(struct stream *stream, struct reading *reading,
                          const struct segment *segment)
{
    struct meter *meter = reading->listener->meter;
    feed(&stream->main, reading, segment);
    if (stream->main.state == READER_UNKNOWN &&
        (stream->unknown_bytes += segment->size) < UNKNOWN_MOST_BYTES)
        restart(&stream->main, meter, stream->main.next);
    drain(&stream->main, reading, &stream->window, WINDOW_BYTES);
    window_advance(&stream->window, meter, stream->main.next);
    /* The main reader has caught up. */
    if (stream->main.next - stream->second.next < WINDOW_BYTES && reader_is_alive(&stream->main))
        reader_clear(&stream->second, meter);
    stream->strays = 0;
}

static void take_out_of_place(struct stream *stream, struct reading *reading,
                              const struct segment *segment)
{
    struct meter *meter = reading->listener->meter;
    stream->strays +=
        !window_put(&stream->window, meter, segment->sequence, segment->payload, segment->size);
    struct reader fresh = reader_at(segment->sequence, stream->main.is_dns);
    struct reader *reader = continues(segment, &stream->second) ? &stream->second : &fresh;
    feed(reader, reading, segment);
    drain(reader, reading, &stream->window, SECOND_DRAIN_BYTES);
    if (!reader_is_alive(reader)) {
        reader_clear(reader, meter);
    } else if (reader == &fresh) {
        reader_clear(&stream->second, meter);
        stream->second = fresh;
    }
    if (stream->strays == STRAYS_MOST) {
        reading->listener->overflows += reader_is_midway(&stream->main) || stream->window.size;
        reader_clear(&stream->main, meter);
    }
}

static void promote_second(struct stream *stream, struct meter *meter)
{
    reader_clear(&stream->main, meter);
    stream->main = stream->second;
    stream->second = (struct reader){0};
    window_clear(&stream->window, meter);
    stream->window.base = stream->main.next;
    stream->strays = 0;
}

/* Anyone can send a SYN, and it may be late. So one alone does not end a message. */
static bool begins_connection(struct stream *stream, const struct segment *segment)
{
    if (segment->is_syn && segment->sequence != stream->main.next) {
        stream->has_syn = true;
        stream->syn_sequence = segment->sequence;
    }
    return stream->has_syn && segment->sequence == stream->syn_sequence &&
           (segment->size || !stream_is_midway(stream));
}

bool stream_take(struct stream *stream, const struct segment *segment, struct listener *listener)
{
    struct reading reading = {listener, .heard = &stream->heard};
    if (begins_connection(stream, segment)) {
        struct reader old = stream->main;
        stream->main = (struct reader){0};
        stream_clear(stream, listener->meter);
        stream_init(stream, segment, old.is_dns);
        stream->second = old;
    }
    if (continues(segment, &stream->main))
        take_in_place(stream, &reading, segment);
    else if (segment->size)
        take_out_of_place(stream, &reading, segment);
    if (segment->is_last && segment->sequence + segment->size == stream->main.next)
        return false;
    if (!reader_is_alive(&stream->main))
        promote_second(stream, listener->meter);
    return reader_is_alive(&stream->main);
}

bool stream_is_midway(const struct stream *stream)
{
    return reader_is_midway(&stream->main) || reader_is_midway(&stream->second) ||
           stream->window.size;
}

uint32_t stream_held_bytes(const struct stream *stream)
{
    return reader_held_bytes(&stream->main) + reader_held_bytes(&stream->second) +
           stream->window.size;
}

void stream_clear(struct stream *stream, struct meter *meter)
{
    reader_clear(&stream->main, meter);
    reader_clear(&stream->second, meter);
    window_clear(&stream->window, meter);
}
