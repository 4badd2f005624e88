#include "capture/write/encoder.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "capture/frame.h"

#define LOOK_AHEAD_BYTES 2048
#define FILE_RING_BYTES (16 * MIB)
#define STREAM_RING_BYTES (4 * MIB)
/* Small, so that a slow reader's progress shows in the counts and is not taken for a stall. */
#define PIPE_PIECE_BYTES (64 * KIB)

int encoder_init(struct encoder *encoder, const struct output *first, bool compressed,
                 const atomic_bool *closing, struct error *error)
{
    bool is_pipe = lseek(first->fd, 0, SEEK_CUR) < 0;
    encoder->piece_bytes = is_pipe && !compressed ? PIPE_PIECE_BYTES : SPAN_BYTES;
    encoder->cap_bytes = compressed && first->is_file ? sizeof frame_end : 0;
    draft_reset(&encoder->draft);
    if (compressed &&
        !(encoder->compressor = compressor_new(encoder->piece_bytes + FORMAT_MAX_BYTES, error)))
        return -1;
    return disk_init(&encoder->disk, first->is_file ? FILE_RING_BYTES : STREAM_RING_BYTES, closing,
                     error);
}

void encoder_clear(struct encoder *encoder)
{
    compressor_free(encoder->compressor);
    disk_clear(&encoder->disk);
}

static struct piece *piece_at(struct encoder *encoder, uint64_t number)
{
    return &encoder->pieces[number % ENCODER_PIECES];
}

static void count_sent(struct encoder *encoder, uint64_t count)
{
    atomic_fetch_add_explicit(&encoder->sink->sent, count, memory_order_release);
    counter_add(&encoder->sent, count);
}

static void settle(struct encoder *encoder)
{
    for (; encoder->settled < encoder->placed; encoder->settled++) {
        struct piece *piece = piece_at(encoder, encoder->settled);
        /* So a cut always leaves room for the cap. */
        if (piece->end + encoder->cap_bytes > encoder->disk.written)
            return;
        if (piece->digest)
            index_append(encoder->index, piece->digest);
        free(piece->digest);
        encoder->whole_bytes = piece->end;
        encoder->settled_checksum = piece->checksum;
        if (piece->packets.count)
            counter_set(&encoder->reached_ns, piece->packets.last_ns);
        count_sent(encoder, piece->packets.count);
    }
}

/* The ring keeps what is not settled and a little more, for fingerprints and for going on after a
 * failure. Returns where the bytes go, or NULL after a failure. */
static uint8_t *find_room(struct encoder *encoder, size_t size_bytes)
{
    struct disk *disk = &encoder->disk;
    for (; settle(encoder), !disk->failure; disk_wait(disk))
        if (disk->filled - encoder->whole_bytes + size_bytes + FINGERPRINT_BYTES +
                DISK_PAGE_BYTES <=
            disk->size_bytes)
            return disk_at(disk, disk->filled);
    return NULL;
}

/* The next piece's bytes are in the ring. */
static void place(struct encoder *encoder, size_t size_bytes)
{
    struct piece *piece = piece_at(encoder, encoder->placed++);
    uint64_t end = piece->end = encoder->disk.filled += size_bytes;
    if (piece->digest) {
        size_t size = MIN(end, FINGERPRINT_BYTES);
        piece->digest->span.start = encoder->span_start;
        piece->digest->span.end = end;
        piece->digest->span.fingerprint =
            index_fingerprint(disk_at(&encoder->disk, end - size), size);
    }
    if (piece->ends_span)
        encoder->span_start = end;
    disk_push(&encoder->disk);
    settle(encoder);
}

/* Returns whether it placed one. */
static bool collect(struct encoder *encoder, bool waits)
{
    if (encoder->placed == encoder->made)
        return false;
    size_t bound = compressor_bound(piece_at(encoder, encoder->placed)->size_bytes);
    size_t size;
    uint8_t *to = find_room(encoder, bound);
    const uint8_t *frame = to ? compressor_collect(encoder->compressor, waits, &size) : NULL;
    if (!frame)
        return false;
    memcpy(to, frame, size);
    encoder->compressing_bytes -= bound;
    place(encoder, size);
    return true;
}

static void move_along(struct encoder *encoder)
{
    while (collect(encoder, false))
        continue;
    disk_push(&encoder->disk);
    settle(encoder);
}

static void put_raw(struct encoder *encoder, const uint8_t *data, size_t size_bytes)
{
    uint8_t *to = find_room(encoder, size_bytes);
    if (to) {
        memcpy(to, data, size_bytes);
        encoder->disk.filled += size_bytes;
    }
}

static void write_pieces(struct encoder *encoder)
{
    if (encoder->settled == encoder->made)
        return;
    while (collect(encoder, true))
        continue;
    put_raw(encoder, frame_end, encoder->cap_bytes);
    disk_flush(&encoder->disk);
    settle(encoder);
    if (!encoder_failure(encoder))
        disk_back_up(&encoder->disk, encoder->cap_bytes);
}

static bool begin_piece(struct encoder *encoder)
{
    if (encoder->made - encoder->settled == ENCODER_PIECES)
        write_pieces(encoder);
    if (!encoder->compressor)
        return (encoder->open_piece = find_room(encoder, encoder->piece_bytes + FORMAT_MAX_BYTES));
    if (!compressor_input(encoder->compressor))
        collect(encoder, true);
    return (encoder->open_piece =
                encoder_failure(encoder) ? NULL : compressor_input(encoder->compressor));
}

static void end_piece(struct encoder *encoder)
{
    if (!encoder->open_piece)
        return;
    size_t size = encoder->filling.size_bytes;
    if (encoder->compressor)
        XXH64_update(&encoder->checksum, encoder->open_piece, size);
    encoder->filling.checksum = encoder->checksum;
    *piece_at(encoder, encoder->made++) = encoder->filling;
    encoder->filling = (struct piece){0};
    encoder->open_piece = NULL;
    if (encoder->compressor) {
        encoder->compressing_bytes += compressor_bound(size);
        compressor_submit(encoder->compressor, size);
        move_along(encoder);
    } else {
        place(encoder, size);
    }
}

/* Returns the span's digest, if it is to be indexed. */
static struct digest *end_digest(struct encoder *encoder)
{
    uint64_t size_bytes = encoder->span_bytes;
    encoder->span_bytes = 0;
    if (!encoder->index)
        return NULL;
    index_cover(encoder->index, encoder->draft.digest.span.first_ns,
                encoder->draft.digest.span.last_ns);
    return draft_seal(&encoder->draft, size_bytes);
}

static void end_span(struct encoder *encoder)
{
    if (!encoder->span_bytes || (!encoder->open_piece && !begin_piece(encoder)))
        return;
    encoder->filling.ends_span = true;
    encoder->filling.digest = end_digest(encoder);
    end_piece(encoder);
}

/* What packets depend on is a piece of its own, in no span, so that a query never skips it. */
static bool open_structure(struct encoder *encoder)
{
    end_span(encoder);
    return begin_piece(encoder);
}

static void close_structure(struct encoder *encoder, size_t size_bytes)
{
    encoder->filling = (struct piece){(uint32_t)size_bytes, .ends_span = true};
    end_piece(encoder);
}

static void put_header(struct encoder *encoder)
{
    uint8_t start[sizeof frame_start];
    memcpy(start, frame_start, sizeof start);
    start[FRAME_FLAGS_AT] |= encoder->cap_bytes ? 0 : FRAME_HAS_CHECKSUM;
    if (encoder->compressor && !encoder->disk.filled)
        put_raw(encoder, start, sizeof start);
    if (encoder->format->header && open_structure(encoder))
        close_structure(encoder, encoder->format->header(&encoder->encoding, encoder->open_piece));
}

void encoder_begin(struct encoder *encoder, const struct output *output)
{
    disk_begin(&encoder->disk, output->fd, output->is_file);
    if ((encoder->index = output->index))
        encoder->index->covers_all = true;
    encoder->encoding.path = output->path;
    encoder->span_start = encoder->whole_bytes = 0;
    encoder->has_packets = false;
    XXH64_reset(&encoder->checksum, 0);
    encoder->settled_checksum = encoder->checksum;
    put_header(encoder);
}

static bool tells_of_loss(const struct encoder *encoder, const struct chunk *chunk)
{
    return encoder->format->describe && (encoder->encoding.lost_before || chunk->lost_before);
}

static bool is_verbatim(const struct encoder *encoder, const struct chunk *chunk)
{
    return !(chunk->interfaces & ~encoder->encoding.verbatim) && !tells_of_loss(encoder, chunk);
}

bool encoder_takes_whole(const struct encoder *encoder, const struct chunk *chunk)
{
    return is_verbatim(encoder, chunk) &&
           (!encoder->index || encoder->span_bytes + chunk->size_bytes <= SPAN_BYTES);
}

static void digest_chunk(struct encoder *encoder, const struct chunk *chunk)
{
    const struct encoding *encoding = &encoder->encoding;
    struct record record;
    const uint8_t *end = chunk->records + chunk->size_bytes;
    for (const uint8_t *at = chunk->records, *asked = at; at < end;) {
        /* A record's place is known only from the one before it. */
        for (; asked < end && asked - at < LOOK_AHEAD_BYTES; asked += CACHE_LINE)
            __builtin_prefetch(asked);
        at += encoding->layout.coding->decode(&encoding->layout, at, &record);
        draft_add(&encoder->draft, encoding->supply.interfaces->items[record.interface].link.type,
                  &record.packet);
    }
}

/* These two return the size that they have added to the open piece, or 0 after a failure. */
static size_t put_verbatim(struct encoder *encoder, const struct chunk *chunk)
{
    if (encoder_failure(encoder) || (!encoder->open_piece && !begin_piece(encoder)))
        return 0;
    if (encoder->compressor)
        memcpy(encoder->open_piece + encoder->filling.size_bytes, chunk->records,
               chunk->size_bytes);
    else
        disk_put(&encoder->disk, encoder_size(encoder), chunk->records, chunk->size_bytes);
    return chunk->size_bytes;
}

static size_t put_rewritten(struct encoder *encoder, const struct chunk *chunk)
{
    const struct format *format = encoder->format;
    struct encoding *encoding = &encoder->encoding;
    struct record record;
    encoding->layout.coding->decode(&encoding->layout, chunk->records, &record);
    if (format->describe && !encoding->numbers[record.interface] && open_structure(encoder))
        close_structure(encoder, format->describe(encoding, record.interface, encoder->open_piece));
    if (tells_of_loss(encoder, chunk))
        end_piece(encoder);
    if (encoder_failure(encoder) || (!encoder->open_piece && !begin_piece(encoder)))
        return 0;
    if (tells_of_loss(encoder, chunk)) {
        encoder->filling.lost_before = encoding->lost_before += chunk->lost_before;
        encoder->draft.digest.span.families |= SPAN_HAS_LOSSES;
    }
    return format->rewrite(encoding, &record, encoder->open_piece + encoder->filling.size_bytes);
}

bool encoder_put(struct encoder *encoder, const struct chunk *chunk)
{
    size_t size = !encoder->format->rewrite || is_verbatim(encoder, chunk)
                      ? put_verbatim(encoder, chunk)
                      : put_rewritten(encoder, chunk);
    if (!size)
        return false;
    if (encoder->index)
        digest_chunk(encoder, chunk);
    encoder->encoding.lost_before = 0;
    encoder->has_packets = true;
    time_range_add(&encoder->filling.packets, chunk->packets);
    encoder->filling.size_bytes += (uint32_t)size;
    if ((encoder->span_bytes += size) >= SPAN_BYTES)
        end_span(encoder);
    else if (encoder->filling.size_bytes >= encoder->piece_bytes)
        end_piece(encoder);
    return true;
}

void encoder_put_notice(struct encoder *encoder, uint64_t lost, bool is_last)
{
    if (open_structure(encoder))
        close_structure(encoder, format_pcapng_notice(lost, is_last, encoder->open_piece));
}

static size_t room_for(const struct encoder *encoder, const struct chunk *chunk)
{
    /* The packets, a description and the trailer may each start a piece. */
    return chunk->size_bytes + encoder->encoding.reserved_bytes +
           (encoder->compressor ? 3 * compressor_bound(0) : 0);
}

bool encoder_surely_fits(const struct encoder *encoder, const struct chunk *chunk,
                         uint64_t limit_bytes)
{
    size_t wanted = room_for(encoder, chunk);
    if (encoder->compressor)
        wanted =
            encoder->compressing_bytes + compressor_bound(encoder->filling.size_bytes + wanted);
    return encoder_size(encoder) + wanted <= limit_bytes;
}

bool encoder_fits(struct encoder *encoder, const struct chunk *chunk, uint64_t limit_bytes)
{
    bool is_sure = encoder_surely_fits(encoder, chunk, limit_bytes);
    if (is_sure || !encoder->compressor)
        return is_sure;
    /* Only compressing tells. To fill the very last of the room would take ever smaller pieces. */
    end_piece(encoder);
    while (collect(encoder, true))
        continue;
    return encoder_size(encoder) + compressor_bound(room_for(encoder, chunk)) <=
           limit_bytes - limit_bytes / 16;
}

void encoder_push(struct encoder *encoder)
{
    if (encoder->disk.loan_count)
        end_piece(encoder);
    move_along(encoder);
}

void encoder_flush(struct encoder *encoder)
{
    end_piece(encoder);
    write_pieces(encoder);
}

static void end_frame(struct encoder *encoder)
{
    struct disk *disk = &encoder->disk;
    uint32_t checksum = htole32((uint32_t)XXH64_digest(&encoder->checksum));
    put_raw(encoder, frame_end, sizeof frame_end);
    put_raw(encoder, (const uint8_t *)&checksum, sizeof checksum);
    disk_flush(disk);
    if (encoder->cap_bytes && !disk->failure &&
        pwrite(disk->fd, &(uint8_t){FRAME_HAS_CHECKSUM}, 1, FRAME_FLAGS_AT) < 0)
        disk->failure = errno;
}

void encoder_end(struct encoder *encoder)
{
    end_span(encoder);
    if (encoder->format->trailer && open_structure(encoder))
        close_structure(encoder, encoder->format->trailer(&encoder->encoding, encoder->open_piece));
    write_pieces(encoder);
    if (encoder->compressor)
        end_frame(encoder);
    if (encoder->index && encoder_failure(encoder))
        encoder->index->covers_all = false;
}

/* Settles those records of the first unsettled piece that did reach the file. */
static void salvage(struct encoder *encoder)
{
    struct piece *piece = piece_at(encoder, encoder->settled);
    for (; piece->packets.count; piece->packets.count--) {
        size_t size = encoder->format->record_size(disk_at(&encoder->disk, encoder->whole_bytes));
        if (encoder->whole_bytes + size > encoder->disk.written)
            return;
        encoder->whole_bytes += size;
        piece->lost_before = 0;
        count_sent(encoder, 1);
    }
}

struct time_range encoder_cut_back(struct encoder *encoder)
{
    settle(encoder);
    if (!encoder->compressor && encoder->settled < encoder->placed)
        salvage(encoder);
    for (; encoder->placed < encoder->made; encoder->placed++)
        compressor_collect(encoder->compressor, true, &(size_t){0});
    struct time_range lost = encoder->filling.packets;
    encoder->encoding.lost_before += encoder->filling.lost_before;
    for (; encoder->settled < encoder->made; encoder->settled++) {
        time_range_add(&lost, piece_at(encoder, encoder->settled)->packets);
        encoder->encoding.lost_before += piece_at(encoder, encoder->settled)->lost_before;
        free(piece_at(encoder, encoder->settled)->digest);
    }
    free(end_digest(encoder));
    if (encoder->index)
        encoder->index->covers_all = false;
    encoder->open_piece = NULL;
    encoder->filling = (struct piece){0};
    encoder->compressing_bytes = 0;
    encoder->checksum = encoder->settled_checksum;
    encoder->span_start = encoder->whole_bytes;
    disk_cut(&encoder->disk, encoder->whole_bytes, frame_end,
             encoder->whole_bytes ? encoder->cap_bytes : 0);
    return lost;
}

void encoder_resume(struct encoder *encoder)
{
    /* Descriptions may have been cut off, so such a format starts a new section. */
    if (!encoder->whole_bytes || encoder->format->describe)
        put_header(encoder);
}
