#include "capture/piece_check.h"

#include <assert.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "capture/frame.h"

/* A mark is the byte of a block that repeats it zero times. */
#define CHECK_MARKS 4
#define SEPARATOR_MARKS 3

struct piece_verifier {
    XXH3_state_t hash;  /* of the piece's blocks so far */
    size_t start_bytes; /* how much of frame_start has passed */
    uint8_t header[FRAME_BLOCK_HEADER_BYTES];
    size_t header_bytes;
    size_t body_bytes; /* still to come */
    bool is_mark;
    uint64_t marks;
    unsigned mark_count;
    bool has_checks;
    bool is_unchecked; /* there are blocks since the last check */
    bool is_over;
    bool is_damaged;
};
static_assert(__alignof__(struct piece_verifier) <= CACHE_LINE, "allocate aligns the hash's state");

void piece_check_append(uint8_t *blocks, size_t size)
{
    uint64_t check = XXH3_64bits(blocks, size);
    uint8_t *to = blocks + size;
    for (unsigned i = 0; i < CHECK_MARKS; i++, check >>= 8) {
        uint8_t pair[] = {FRAME_BLOCK_REPEATED << 1, 0, 0, (uint8_t)check, 0, 0, 0};
        to = mempcpy(to, pair, sizeof pair);
    }
}

struct piece_verifier *piece_verifier_new(void)
{
    struct piece_verifier *verifier = allocate(sizeof *verifier);
    XXH3_64bits_reset(&verifier->hash);
    return verifier;
}

static void take_start(struct piece_verifier *verifier, uint8_t byte)
{
    size_t at = verifier->start_bytes++;
    verifier->is_over =
        (at == FRAME_FLAGS_AT ? byte & ~FRAME_HAS_CHECKSUM : byte) != frame_start[at];
}

static void take_mark(struct piece_verifier *verifier, uint8_t mark)
{
    verifier->marks |= (uint64_t)mark << 8 * verifier->mark_count++;
    if (verifier->mark_count < CHECK_MARKS + SEPARATOR_MARKS)
        return;
    verifier->is_damaged =
        (uint32_t)verifier->marks != (uint32_t)XXH3_64bits_digest(&verifier->hash);
    verifier->has_checks = true;
    verifier->is_unchecked = false;
    verifier->marks = verifier->mark_count = 0;
    XXH3_64bits_reset(&verifier->hash);
}

static void take_header(struct piece_verifier *verifier)
{
    struct frame_block block = frame_read_block(verifier->header);
    verifier->header_bytes = 0;
    verifier->body_bytes = block.body_bytes;
    verifier->is_mark = block.is_empty && block.body_bytes;
    if (!block.is_empty) {
        XXH3_64bits_update(&verifier->hash, verifier->header, sizeof verifier->header);
        verifier->is_unchecked = true;
    }
    /* The first piece shows whether the file has checks. */
    if (block.is_last || (!block.is_empty && verifier->mark_count)) {
        verifier->is_over = true;
        verifier->is_damaged = verifier->has_checks && verifier->is_unchecked;
    }
}

bool piece_verifier_take(struct piece_verifier *verifier, const uint8_t *data, size_t size)
{
    for (const uint8_t *end = data + size;
         data < end && !verifier->is_over && !verifier->is_damaged;) {
        if (verifier->start_bytes < sizeof frame_start) {
            take_start(verifier, *data++);
        } else if (!verifier->body_bytes) {
            verifier->header[verifier->header_bytes++] = *data++;
            if (verifier->header_bytes == sizeof verifier->header)
                take_header(verifier);
        } else if (verifier->is_mark) {
            verifier->body_bytes = 0;
            take_mark(verifier, *data++);
        } else {
            size_t count = MIN(verifier->body_bytes, (size_t)(end - data));
            XXH3_64bits_update(&verifier->hash, data, count);
            verifier->body_bytes -= count;
            data += count;
        }
    }
    return !verifier->is_damaged;
}
