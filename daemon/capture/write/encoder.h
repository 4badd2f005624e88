/* Fills one output at a time. Chunks are gathered into pieces, which pass through the compressor,
 * if there is one, and into the disk's ring. Once a piece is in the file its packets count as sent,
 * and a span that ends with it goes into the index. One thread at a time. */
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "capture/store/series.h"
#include "capture/write/chunk.h"
#include "capture/write/compressor.h"
#include "capture/write/disk.h"

#define ENCODER_PIECES 64

struct piece {
    uint32_t size_bytes; /* before compression */
    struct time_range packets;
    uint64_t lost_before; /* its first packet; no other has any */
    bool ends_span;
    struct digest *digest;  /* that span's, if it is to be indexed */
    uint64_t end;           /* in the file, once it is placed */
    XXH64_state_t checksum; /* of a compressed file, as far as this */
};

struct encoder {
    const struct format *format;
    struct encoding encoding;
    struct sink *sink;
    struct disk disk;
    struct compressor *compressor;
    struct index *index;
    size_t piece_bytes;
    /* Between writes, a compressed file ends its frame with this many bytes. */
    size_t cap_bytes;
    XXH64_state_t checksum; /* of the pieces that have been made */
    XXH64_state_t settled_checksum;

    uint8_t *open_piece; /* the piece being filled; or NULL */
    struct piece filling;
    uint64_t span_bytes;
    struct draft draft;

    /* Pieces are made, then placed in the ring, and then settled. */
    struct piece pieces[ENCODER_PIECES];
    uint64_t made;
    uint64_t placed;
    uint64_t settled;
    uint64_t compressing_bytes; /* the most that those not yet placed may take */
    uint64_t span_start;
    uint64_t whole_bytes; /* the end of the last settled one */
    bool has_packets;
    /* Any thread. Packets come in time order, so none that is still to be written is older. */
    counter reached_ns;
    counter sent; /* its share of the sink's */
};

/* The first three fields are set. Later outputs must be of the same kind as `first`. */
int encoder_init(struct encoder *encoder, const struct output *first, bool compressed,
                 const atomic_bool *closing, struct error *error);
void encoder_clear(struct encoder *encoder);

/* Starts on an output, with its header. */
void encoder_begin(struct encoder *encoder, const struct output *output);

/* Whether the chunk's records go into this file just as they are, and into one span of its index.
 */
bool encoder_takes_whole(const struct encoder *encoder, const struct chunk *chunk);

/* It takes the chunk whole, or that has one packet. Its records must last until the next push or
 * flush. Returns false, without them, once writing has failed. */
bool encoder_put(struct encoder *encoder, const struct chunk *chunk);

/* See format_pcapng_notice. */
void encoder_put_notice(struct encoder *encoder, uint64_t lost, bool is_last);

/* Whether the finished file would be within `limit_bytes` if it had this chunk too. The first is
 * quick, and says no when in doubt. */
bool encoder_surely_fits(const struct encoder *encoder, const struct chunk *chunk,
                         uint64_t limit_bytes);
bool encoder_fits(struct encoder *encoder, const struct chunk *chunk, uint64_t limit_bytes);

/* With compression, only what has been compressed so far. */
static inline uint64_t encoder_size(const struct encoder *encoder)
{
    return encoder->disk.filled + (encoder->compressor ? 0 : encoder->filling.size_bytes);
}

/* Moves things along without waiting; or writes everything; or that and the trailer. */
void encoder_push(struct encoder *encoder);
void encoder_flush(struct encoder *encoder);
void encoder_end(struct encoder *encoder);

/* An errno value, or 0. */
static inline int encoder_failure(const struct encoder *encoder)
{
    return encoder->disk.failure;
}

/* After a failure. Leaves the output ending on a whole record, and returns the packets that
 * did not reach it. */
struct time_range encoder_cut_back(struct encoder *encoder);

/* After that, goes on in the same file. */
void encoder_resume(struct encoder *encoder);
