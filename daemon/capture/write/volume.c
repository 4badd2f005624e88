#include "capture/write/volume.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "capture/frame.h"

#define FILE_RING_BYTES (16 * MIB)
#define STREAM_RING_BYTES (4 * MIB)
/* Small, so that a slow reader's progress shows in the counts and is not taken for a stall. */
#define PIPE_PIECE_BYTES (64 * KIB)

int volume_init(struct volume *volume, const struct output *first, bool compressed,
                const atomic_bool *closing, struct error *error)
{
    bool is_pipe = lseek(first->fd, 0, SEEK_CUR) < 0;
    volume->piece_bytes = is_pipe && !compressed ? PIPE_PIECE_BYTES : SPAN_BYTES;
    volume->cap_bytes = compressed && first->is_file ? sizeof frame_end : 0;
    digest_reset(&volume->digest);
    if (compressed && !(volume->press = press_new(volume->piece_bytes + FORMAT_MAX_BYTES, error)))
        return -1;
    return disk_init(&volume->disk, first->is_file ? FILE_RING_BYTES : STREAM_RING_BYTES, closing,
                     error);
}

void volume_clear(struct volume *volume)
{
    press_free(volume->press);
    disk_clear(&volume->disk);
}

static struct piece *piece_at(struct volume *volume, uint64_t number)
{
    return &volume->pieces[number % VOLUME_PIECES];
}

static void settle(struct volume *volume)
{
    for (; volume->settled < volume->placed; volume->settled++) {
        struct piece *piece = piece_at(volume, volume->settled);
        /* So a cut always leaves room for the cap. */
        if (piece->end + volume->cap_bytes > volume->disk.written)
            return;
        if (piece->digest)
            index_append(volume->index, piece->digest);
        free(piece->digest);
        volume->whole_bytes = piece->end;
        volume->settled_checksum = piece->checksum;
        if (piece->packets.count)
            counter_set(&volume->reached_ns, piece->packets.last_ns);
        counter_add(&volume->destination->sent, piece->packets.count);
    }
}

/* The ring keeps what is not settled and a little more, for fingerprints and for going on after a
 * failure. Returns where the bytes go, or NULL after a failure. */
static uint8_t *find_room(struct volume *volume, size_t size_bytes)
{
    struct disk *disk = &volume->disk;
    for (; settle(volume), !disk->failure; disk_wait(disk))
        if (disk->filled - volume->whole_bytes + size_bytes + FINGERPRINT_BYTES + DISK_PAGE_BYTES <=
            disk->size_bytes)
            return disk_at(disk, disk->filled);
    return NULL;
}

/* The next piece's bytes are in the ring. */
static void place(struct volume *volume, size_t size_bytes)
{
    struct piece *piece = piece_at(volume, volume->placed++);
    uint64_t end = piece->end = volume->disk.filled += size_bytes;
    if (piece->digest) {
        size_t size = MIN(end, FINGERPRINT_BYTES);
        piece->digest->span.start = volume->span_start;
        piece->digest->span.end = end;
        piece->digest->span.fingerprint =
            index_fingerprint(disk_at(&volume->disk, end - size), size);
    }
    if (piece->ends_span)
        volume->span_start = end;
    disk_push(&volume->disk);
    settle(volume);
}

/* Returns whether it placed one. */
static bool collect(struct volume *volume, bool waits)
{
    if (volume->placed == volume->made)
        return false;
    size_t bound = press_bound(piece_at(volume, volume->placed)->size_bytes);
    size_t size;
    uint8_t *to = find_room(volume, bound);
    const uint8_t *frame = to ? press_collect(volume->press, waits, &size) : NULL;
    if (!frame)
        return false;
    memcpy(to, frame, size);
    volume->pressing_bytes -= bound;
    place(volume, size);
    return true;
}

static void put_raw(struct volume *volume, const uint8_t *data, size_t size_bytes)
{
    uint8_t *to = find_room(volume, size_bytes);
    if (to) {
        memcpy(to, data, size_bytes);
        volume->disk.filled += size_bytes;
    }
}

static void write_pieces(struct volume *volume)
{
    if (volume->settled == volume->made)
        return;
    while (collect(volume, true))
        continue;
    put_raw(volume, frame_end, volume->cap_bytes);
    disk_flush(&volume->disk);
    settle(volume);
    if (!volume_failure(volume))
        disk_back_up(&volume->disk, volume->cap_bytes);
}

static bool open_draft(struct volume *volume)
{
    if (volume->made - volume->settled == VOLUME_PIECES)
        write_pieces(volume);
    if (!volume->press)
        return (volume->draft = find_room(volume, volume->piece_bytes + FORMAT_MAX_BYTES));
    if (!press_input(volume->press))
        collect(volume, true);
    return (volume->draft = volume_failure(volume) ? NULL : press_input(volume->press));
}

static void close_draft(struct volume *volume)
{
    if (!volume->draft)
        return;
    size_t size = volume->filling.size_bytes;
    if (volume->press)
        XXH64_update(&volume->checksum, volume->draft, size);
    volume->filling.checksum = volume->checksum;
    *piece_at(volume, volume->made++) = volume->filling;
    volume->filling = (struct piece){0};
    volume->draft = NULL;
    if (volume->press) {
        volume->pressing_bytes += press_bound(size);
        press_submit(volume->press, size);
        volume_push(volume);
    } else {
        place(volume, size);
    }
}

/* Returns the span's digest, if it is to be indexed. */
static struct digest *end_digest(struct volume *volume)
{
    uint64_t size_bytes = volume->span_bytes;
    volume->span_bytes = 0;
    if (!volume->index)
        return NULL;
    index_cover(volume->index, volume->digest.span.first_ns, volume->digest.span.last_ns);
    return digest_seal(&volume->digest, size_bytes);
}

static void end_span(struct volume *volume)
{
    if (!volume->span_bytes || (!volume->draft && !open_draft(volume)))
        return;
    volume->filling.ends_span = true;
    volume->filling.digest = end_digest(volume);
    close_draft(volume);
}

/* What packets depend on is a piece of its own, in no span, so that a query never skips it. */
static bool open_structure(struct volume *volume)
{
    end_span(volume);
    return open_draft(volume);
}

static void close_structure(struct volume *volume, size_t size_bytes)
{
    volume->filling = (struct piece){(uint32_t)size_bytes, .ends_span = true};
    close_draft(volume);
}

static void put_header(struct volume *volume)
{
    uint8_t start[sizeof frame_start];
    memcpy(start, frame_start, sizeof start);
    start[FRAME_FLAGS_AT] |= volume->cap_bytes ? 0 : FRAME_HAS_CHECKSUM;
    if (volume->press && !volume->disk.filled)
        put_raw(volume, start, sizeof start);
    if (volume->format->header && open_structure(volume))
        close_structure(volume, volume->format->header(&volume->encoding, volume->draft));
}

void volume_begin(struct volume *volume, const struct output *output)
{
    disk_begin(&volume->disk, output->fd, output->is_file);
    volume->index = output->index;
    volume->encoding.path = output->path;
    volume->span_start = volume->whole_bytes = 0;
    volume->has_packets = false;
    XXH64_reset(&volume->checksum, 0);
    volume->settled_checksum = volume->checksum;
    put_header(volume);
}

bool volume_put(struct volume *volume, const struct record *record)
{
    const struct format *format = volume->format;
    struct encoding *encoding = &volume->encoding;
    if (format->describe && !encoding->numbers[record->interface] && open_structure(volume))
        close_structure(volume, format->describe(encoding, record->interface, volume->draft));
    uint64_t lost_before = format->describe ? encoding->lost_before + record->lost_before : 0;
    if (lost_before)
        close_draft(volume);
    if (volume_failure(volume) || (!volume->draft && !open_draft(volume)))
        return false;
    size_t size = format->record(encoding, record, volume->draft + volume->filling.size_bytes);
    if (volume->index)
        digest_add(&volume->digest, encoding->supply.interfaces->items[record->interface].link.type,
                   &(struct packet){record->data, record->size, .time_ns = record->time_ns});
    if (lost_before)
        volume->digest.span.families |= SPAN_HAS_LOSSES;
    volume->filling.lost_before += lost_before;
    encoding->lost_before = 0;
    volume->has_packets = true;
    time_range_add(&volume->filling.packets, time_range_of(record->time_ns));
    volume->filling.size_bytes += (uint32_t)size;
    if ((volume->span_bytes += size) >= SPAN_BYTES)
        end_span(volume);
    else if (volume->filling.size_bytes >= volume->piece_bytes)
        close_draft(volume);
    return true;
}

void volume_put_notice(struct volume *volume, uint64_t lost, bool is_last)
{
    if (open_structure(volume))
        close_structure(volume, format_pcapng_notice(lost, is_last, volume->draft));
}

bool volume_lacks_room(struct volume *volume, const struct record *record, uint64_t limit_bytes)
{
    size_t wanted = volume->format->record_overhead + record->size + record->comment_size +
                    volume->encoding.reserved_bytes;
    if (!volume->press)
        return volume_size(volume) + wanted > limit_bytes;
    /* The packet, a description and the trailer may each start a piece. */
    wanted += 3 * press_bound(0);
    if (volume_size(volume) + volume->pressing_bytes +
            press_bound(volume->filling.size_bytes + wanted) <=
        limit_bytes)
        return false;
    /* Only compressing tells. To fill the very last of the room would take ever smaller pieces. */
    close_draft(volume);
    while (collect(volume, true))
        continue;
    return volume_size(volume) + press_bound(wanted) > limit_bytes - limit_bytes / 16;
}

void volume_push(struct volume *volume)
{
    while (collect(volume, false))
        continue;
    disk_push(&volume->disk);
    settle(volume);
}

void volume_flush(struct volume *volume)
{
    close_draft(volume);
    write_pieces(volume);
}

static void end_frame(struct volume *volume)
{
    struct disk *disk = &volume->disk;
    uint32_t checksum = htole32((uint32_t)XXH64_digest(&volume->checksum));
    put_raw(volume, frame_end, sizeof frame_end);
    put_raw(volume, (const uint8_t *)&checksum, sizeof checksum);
    disk_flush(disk);
    if (volume->cap_bytes && !disk->failure &&
        pwrite(disk->fd, &(uint8_t){FRAME_HAS_CHECKSUM}, 1, FRAME_FLAGS_AT) < 0)
        disk->failure = errno;
}

void volume_end(struct volume *volume)
{
    end_span(volume);
    if (volume->format->trailer && open_structure(volume))
        close_structure(volume, volume->format->trailer(&volume->encoding, volume->draft));
    write_pieces(volume);
    if (volume->press)
        end_frame(volume);
}

/* Settles those records of the first unsettled piece that did reach the file. */
static void salvage(struct volume *volume)
{
    struct piece *piece = piece_at(volume, volume->settled);
    for (; piece->packets.count; piece->packets.count--) {
        size_t size = volume->format->record_size(disk_at(&volume->disk, volume->whole_bytes));
        if (volume->whole_bytes + size > volume->disk.written)
            return;
        volume->whole_bytes += size;
        piece->lost_before = 0;
        counter_add(&volume->destination->sent, 1);
    }
}

struct time_range volume_cut_back(struct volume *volume)
{
    settle(volume);
    if (!volume->press && volume->settled < volume->placed)
        salvage(volume);
    for (; volume->placed < volume->made; volume->placed++)
        press_collect(volume->press, true, &(size_t){0});
    struct time_range lost = volume->filling.packets;
    volume->encoding.lost_before += volume->filling.lost_before;
    for (; volume->settled < volume->made; volume->settled++) {
        time_range_add(&lost, piece_at(volume, volume->settled)->packets);
        volume->encoding.lost_before += piece_at(volume, volume->settled)->lost_before;
        free(piece_at(volume, volume->settled)->digest);
    }
    free(end_digest(volume));
    volume->draft = NULL;
    volume->filling = (struct piece){0};
    volume->pressing_bytes = 0;
    volume->checksum = volume->settled_checksum;
    volume->span_start = volume->whole_bytes;
    disk_cut(&volume->disk, volume->whole_bytes, frame_end,
             volume->whole_bytes ? volume->cap_bytes : 0);
    return lost;
}

void volume_resume(struct volume *volume)
{
    /* Descriptions may have been cut off, so such a format starts a new section. */
    if (!volume->whole_bytes || volume->format->describe)
        put_header(volume);
}
