#include "capture/index/extent.h"

#include <stdlib.h>
#include <string.h>

#include <pcap/pcap.h>

#include "base/file.h"
#include "capture/frame.h"
#include "capture/magic.h"
#include "config/settings.h"

/* Larger than any unit that gpucap writes. */
#define WINDOW_BYTES (4 * MIB)
#define UNFINISHED SIZE_MAX
#define NOT_A_UNIT 0

/* Each gives the size of the unit at `data`, which may be more than is there. */
typedef size_t measure(const uint8_t *data, size_t size);

static size_t measure_record(const uint8_t *data, size_t size)
{
    struct pcap_record_header header;
    if (size < sizeof header)
        return UNFINISHED;
    memcpy(&header, data, sizeof header);
    bool is_blank = !(header.seconds | header.fraction | header.size | header.wire_length);
    return is_blank || header.size > MAX_PACKET_BYTES ? NOT_A_UNIT : sizeof header + header.size;
}

static size_t measure_block(const uint8_t *data, size_t size)
{
    uint32_t head[3];
    if (size < sizeof head)
        return UNFINISHED;
    memcpy(head, data, sizeof head);
    size_t length = head[1];
    if (length < sizeof head || length % 4 || length > WINDOW_BYTES ||
        (head[0] == BLOCK_SECTION && head[2] != PCAPNG_BYTE_ORDER))
        return NOT_A_UNIT;
    return length > size || memcmp(data + length - 4, &head[1], 4) == 0 ? length : NOT_A_UNIT;
}

static size_t measure_piece(const uint8_t *data, size_t size)
{
    for (size_t at = 0; at + FRAME_SEPARATOR_BYTES <= size;) {
        if (frame_read_separator(data + at))
            return at + FRAME_SEPARATOR_BYTES;
        struct frame_block block = frame_read_block(data + at);
        if (block.is_too_long)
            return NOT_A_UNIT;
        at += FRAME_BLOCK_HEADER_BYTES + block.body_bytes;
    }
    return UNFINISHED;
}

static void add_separator(struct separators *separators, const uint8_t *separator, uint64_t end)
{
    uint64_t before = separators->count ? separators->items[separators->count - 1].unpacked : 0;
    if (separators->count % 256 == 0)
        separators->items = must(
            reallocarray(separators->items, separators->count + 256, sizeof *separators->items));
    separators->items[separators->count++] =
        (struct separator){before + frame_read_separator(separator), end};
}

/* Returns where the whole units end, and whether all that follows is one unfinished unit. */
static bool walk(int fd, measure *measure_unit, uint64_t *at, uint64_t end,
                 struct separators *separators)
{
    uint8_t *window = must(malloc(WINDOW_BYTES));
    size_t unit = UNFINISHED;
    bool is_last = *at == end;
    for (size_t done = 1; done && unit && !is_last; *at += done) {
        size_t size = MIN(WINDOW_BYTES, end - *at);
        if (!fd_read_at(fd, window, size, *at))
            break;
        is_last = *at + size == end;
        for (done = 0; (unit = measure_unit(window + done, size - done)) && unit <= size - done;
             done += unit)
            if (separators)
                add_separator(separators, window + done + unit - FRAME_SEPARATOR_BYTES,
                              *at + done + unit);
    }
    free(window);
    return unit && is_last;
}

/* Some file systems leave zeros where a power cut took the last writes. */
static bool rest_is_zeros(int fd, uint64_t at, uint64_t end)
{
    uint8_t data[16 * KIB];
    for (size_t size; (size = MIN(sizeof data, end - at)); at += size)
        if (!fd_read_at(fd, data, size, at) || *data || memcmp(data, data + 1, size - 1) != 0)
            return false;
    return true;
}

/* NULL if gpucap does not write such files. `first` gets where the first unit begins. */
static measure *identify(int fd, uint64_t size_bytes, uint64_t *first)
{
    uint8_t head[sizeof frame_start] = {0};
    uint32_t magic;
    size_t size = MIN(size_bytes, sizeof head);
    fd_read_at(fd, head, size, 0);
    memcpy(&magic, head, sizeof magic);
    bool is_pcap = magic == PCAP_MAGIC_MICROSECONDS || magic == PCAP_MAGIC_NANOSECONDS;
    head[FRAME_FLAGS_AT] &= (uint8_t)~FRAME_HAS_CHECKSUM;
    bool is_compressed = memcmp(head, frame_start, size) == 0;
    *first = is_pcap ? sizeof(struct pcap_file_header) : is_compressed ? sizeof frame_start : 0;
    return is_pcap                  ? measure_record
           : is_compressed          ? measure_piece
           : magic == BLOCK_SECTION ? measure_block
                                    : NULL;
}

struct extent extent_find(int fd, uint64_t start, uint64_t size_bytes, bool never_closed)
{
    uint64_t first;
    measure *measure_unit = identify(fd, size_bytes, &first);
    uint64_t end = MAX(start, first);
    if (end > size_bytes)
        return (struct extent){0};
    bool is_torn = measure_unit && (walk(fd, measure_unit, &end, size_bytes, NULL) ||
                                    (never_closed && size_bytes - end <= WINDOW_BYTES));
    if (!is_torn && !rest_is_zeros(fd, end, size_bytes))
        return (struct extent){size_bytes, false};
    if (measure_unit == measure_piece)
        return end == first ? (struct extent){0} : (struct extent){end, true};
    return (struct extent){end, false};
}

bool extent_has_checksum(int fd)
{
    uint8_t flags;
    return identify(fd, sizeof frame_start, &(uint64_t){0}) == measure_piece &&
           fd_read_at(fd, &flags, 1, FRAME_FLAGS_AT) && flags & FRAME_HAS_CHECKSUM;
}

struct separators extent_list_separators(int fd, uint64_t size_bytes)
{
    struct separators separators = {0};
    uint64_t at;
    if (identify(fd, size_bytes, &at) == measure_piece && at <= size_bytes)
        walk(fd, measure_piece, &at, size_bytes, &separators);
    return separators;
}
