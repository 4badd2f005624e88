/* HTTP/2 in clear, after its preface. A header may refer to one of an earlier request, so every
 * header block is decoded. A reader's `left` and `padding` are what remains of the frame, and its
 * flags are the frame's. */
#include <nghttp2/nghttp2.h>
#include <string.h>

#include "flow/names/request.h"
#include "lists/device/hello.h"

#define FRAME_HEADER_BYTES 9
#define PRIORITY_BYTES 5
/* The server chooses the limit, and is not read. */
#define HEADER_TABLE_MOST_BYTES (64 * KIB)

static void *resize(void *memory, size_t size, void *meter)
{
    return meter_resize(meter, memory, size);
}

static void *make(size_t size, void *meter)
{
    return meter_resize(meter, NULL, size);
}

static void *make_zeroed(size_t count, size_t size, void *meter)
{
    return memset(make(count * size, meter), 0, count * size);
}

static void release(void *memory, void *meter)
{
    meter_free(meter, memory);
}

/* The inflater keeps a pointer to its allocator. */
static void open_inflater(struct reading *reading)
{
    struct meter *meter = reading->listener->meter;
    struct reader *reader = reading->reader;
    reader->allocator = make(sizeof(nghttp2_mem), meter);
    *(nghttp2_mem *)reader->allocator = (nghttp2_mem){meter, make, release, make_zeroed, resize};
    nghttp2_hd_inflate_new2(&reader->inflater, reader->allocator);
    nghttp2_hd_inflate_change_table_size(must(reader->inflater), HEADER_TABLE_MOST_BYTES);
}

static bool is_named(const nghttp2_nv *header, const char *name)
{
    return header->namelen == strlen(name) && memcmp(header->name, name, header->namelen) == 0;
}

/* Returns whether the bytes are sound. */
static bool inflate(struct reading *reading, const uint8_t *bytes, size_t size, bool ends_block)
{
    struct reader *reader = reading->reader;
    if (!reader->inflater)
        open_inflater(reading);
    for (;;) {
        nghttp2_nv header;
        int flags = 0;
        ssize_t used =
            nghttp2_hd_inflate_hd2(reader->inflater, &header, &flags, bytes, size, ends_block);
        if (used < 0)
            return false;
        bytes += used;
        size -= (size_t)used;
        if ((flags & NGHTTP2_HD_INFLATE_EMIT) &&
            (is_named(&header, ":authority") || is_named(&header, "host")))
            request_take_authority(reading, header.value, header.valuelen);
        if ((flags & NGHTTP2_HD_INFLATE_EMIT) && is_named(&header, ":path"))
            request_take_target(reading, header.value, header.valuelen);
        if (flags & NGHTTP2_HD_INFLATE_FINAL) {
            request_end(reading);
            return nghttp2_hd_inflate_end_headers(reader->inflater) == 0;
        }
        if (!(flags & NGHTTP2_HD_INFLATE_EMIT) && !size)
            return true;
    }
}

uint32_t step_http2_block(struct reading *reading, const uint8_t *text, uint32_t size)
{
    struct reader *reader = reading->reader;
    size = MIN(size, reader->left);
    reader->left -= size;
    if (!inflate(reading, text, size,
                 !reader->left && (reader->flags & NGHTTP2_FLAG_END_HEADERS))) {
        reading->listener->overflows++;
        return step_to(reading, READER_FINISHED, 0);
    }
    return reader->left ? size : step_to(reading, READER_HTTP2_FRAME, size + reader->padding);
}

uint32_t step_http2_frame(struct reading *reading, const uint8_t *text, uint32_t size)
{
    struct reader *reader = reading->reader;
    if (size < FRAME_HEADER_BYTES)
        return 0;
    uint32_t length = read_24(text);
    if (text[3] != NGHTTP2_HEADERS && text[3] != NGHTTP2_CONTINUATION)
        return FRAME_HEADER_BYTES + length;
    reader->flags = text[4] & (text[3] == NGHTTP2_HEADERS ? UINT8_MAX : NGHTTP2_FLAG_END_HEADERS);
    bool is_padded = reader->flags & NGHTTP2_FLAG_PADDED;
    if (is_padded && size == FRAME_HEADER_BYTES)
        return 0;
    uint32_t before = is_padded + (reader->flags & NGHTTP2_FLAG_PRIORITY ? PRIORITY_BYTES : 0);
    reader->padding = is_padded ? text[FRAME_HEADER_BYTES] : 0;
    if (before + reader->padding > length)
        return step_to(reading, READER_FINISHED, 0);
    reader->left = length - before - reader->padding;
    return step_to(reading, READER_HTTP2_BLOCK, FRAME_HEADER_BYTES + before);
}
