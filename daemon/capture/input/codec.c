#include "capture/input/codec.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#define ZLIB_CONST
#include <bzlib.h>
#include <lz4.h>
#include <lz4frame.h>
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

#include "capture/piece_check.h"

#define DAMAGED "corrupt data or a wrong checksum"
#define NO_MEMORY "not enough memory"
#define LEGACY_MAGIC "\x02\x21\x4c\x18"
#define LEGACY_BLOCK_BYTES (8 * MIB)

static void *gzip_begin(void)
{
    z_stream *stream = allocate(sizeof *stream);
    /* 16 asks for gzip's header and trailer. */
    return must(inflateInit2(stream, 16 + MAX_WBITS) == Z_OK ? stream : NULL);
}

static enum codec_result gzip_step(void *state, struct codec_buffers *buffers)
{
    z_stream *stream = state;
    stream->next_in = buffers->in;
    stream->avail_in = (uInt)buffers->in_size;
    stream->next_out = buffers->out;
    stream->avail_out = (uInt)buffers->out_size;
    int result = inflate(stream, Z_NO_FLUSH);
    buffers->in_used = buffers->in_size - stream->avail_in;
    buffers->out_used = buffers->out_size - stream->avail_out;
    buffers->cause = stream->msg ? stream->msg : zError(result);
    return result == Z_STREAM_END                    ? CODEC_ENDED
           : result == Z_OK || result == Z_BUF_ERROR ? CODEC_GOES_ON
                                                     : CODEC_FAILED;
}

static void gzip_end(void *state)
{
    inflateEnd(state);
    free(state);
}

struct zstd_state {
    ZSTD_DStream *stream;
    struct piece_verifier *verifier;
};

static void *zstd_begin(void)
{
    struct zstd_state *zstd = allocate(sizeof *zstd);
    *zstd = (struct zstd_state){must(ZSTD_createDStream()), piece_verifier_new()};
    return zstd;
}

/* A call that fails does not say what it wrote. So calls either take input or give output. */
static enum codec_result zstd_step(void *state, struct codec_buffers *buffers)
{
    const struct zstd_state *zstd = state;
    ZSTD_inBuffer in = {buffers->in, 0, 0};
    ZSTD_outBuffer out = {buffers->out, buffers->out_size, 0};
    size_t wanted = ZSTD_decompressStream(zstd->stream, &out, &in);
    if (!out.pos && wanted && !ZSTD_isError(wanted)) {
        in.size = buffers->in_size;
        out.size = 0;
        wanted = ZSTD_decompressStream(zstd->stream, &out, &in);
    }
    buffers->in_used = in.pos;
    buffers->out_used = out.pos;
    buffers->cause = ZSTD_isError(wanted) ? ZSTD_getErrorName(wanted) : DAMAGED;
    if (ZSTD_isError(wanted) || !piece_verifier_take(zstd->verifier, buffers->in, in.pos))
        return CODEC_FAILED;
    return wanted ? CODEC_GOES_ON : CODEC_ENDED;
}

static void zstd_end(void *state)
{
    struct zstd_state *zstd = state;
    ZSTD_freeDStream(zstd->stream);
    free(zstd->verifier);
    free(zstd);
}

static void *xz_begin(void)
{
    lzma_stream *stream = allocate(sizeof *stream);
    return must(lzma_stream_decoder(stream, UINT64_MAX, 0) == LZMA_OK ? stream : NULL);
}

static enum codec_result xz_step(void *state, struct codec_buffers *buffers)
{
    lzma_stream *stream = state;
    stream->next_in = buffers->in;
    stream->avail_in = buffers->in_size;
    stream->next_out = buffers->out;
    stream->avail_out = buffers->out_size;
    lzma_ret result = lzma_code(stream, LZMA_RUN);
    buffers->in_used = buffers->in_size - stream->avail_in;
    buffers->out_used = buffers->out_size - stream->avail_out;
    buffers->cause = result == LZMA_MEM_ERROR ? NO_MEMORY : DAMAGED;
    return result == LZMA_STREAM_END                       ? CODEC_ENDED
           : result == LZMA_OK || result == LZMA_BUF_ERROR ? CODEC_GOES_ON
                                                           : CODEC_FAILED;
}

static void xz_end(void *state)
{
    lzma_end(state);
    free(state);
}

static void *lz4_begin(void)
{
    LZ4F_dctx *context = NULL;
    LZ4F_createDecompressionContext(&context, LZ4F_VERSION);
    return must(context);
}

/* A call that fails does not say what it wrote, so none reads beyond one block. What the library
 * asks for includes the next block's header. */
static enum codec_result lz4_step(void *state, struct codec_buffers *buffers)
{
    size_t in = 0;
    size_t out = buffers->out_size;
    size_t wanted = LZ4F_decompress(state, buffers->out, &out, buffers->in, &in, NULL);
    if (!out && wanted && !LZ4F_isError(wanted)) {
        in = MIN(buffers->in_size,
                 wanted > LZ4F_BLOCK_HEADER_SIZE ? wanted - LZ4F_BLOCK_HEADER_SIZE : wanted);
        out = buffers->out_size;
        wanted = LZ4F_decompress(state, buffers->out, &out, buffers->in, &in, NULL);
    }
    buffers->in_used = in;
    buffers->out_used = out;
    buffers->cause = LZ4F_getErrorName(wanted);
    return LZ4F_isError(wanted) ? CODEC_FAILED : wanted ? CODEC_GOES_ON : CODEC_ENDED;
}

static void lz4_end(void *state)
{
    LZ4F_freeDecompressionContext(state);
}

/* What `lz4 -l` writes has no checksum and no end mark, so each block counts as a member, and the
 * magic number as an empty one. */
struct legacy_block {
    size_t taken; /* of `packed`, which starts with the size of the rest */
    size_t size;  /* of `unpacked` */
    size_t given;
    char packed[sizeof(uint32_t) + LZ4_COMPRESSBOUND(LEGACY_BLOCK_BYTES)];
    char unpacked[LEGACY_BLOCK_BYTES];
};

static void *legacy_begin(void)
{
    return must(calloc(1, sizeof(struct legacy_block)));
}

static bool legacy_gather(struct legacy_block *block, struct codec_buffers *buffers, size_t size)
{
    size_t more = MIN(size - MIN(size, block->taken), buffers->in_size - buffers->in_used);
    memcpy(block->packed + block->taken, buffers->in + buffers->in_used, more);
    buffers->in_used += more;
    return (block->taken += more) >= size;
}

static enum codec_result legacy_step(void *state, struct codec_buffers *buffers)
{
    struct legacy_block *block = state;
    uint32_t size;
    buffers->cause = DAMAGED;
    if (!legacy_gather(block, buffers, sizeof size))
        return CODEC_GOES_ON;
    if (memcmp(block->packed, LEGACY_MAGIC, sizeof size) == 0)
        return CODEC_ENDED;
    memcpy(&size, block->packed, sizeof size);
    if ((size = le32toh(size)) > sizeof block->packed - sizeof size)
        return CODEC_FAILED;
    if (!legacy_gather(block, buffers, sizeof size + size))
        return CODEC_GOES_ON;
    if (!block->size) {
        int count = LZ4_decompress_safe(block->packed + sizeof size, block->unpacked, (int)size,
                                        sizeof block->unpacked);
        if (count < 0)
            return CODEC_FAILED;
        block->size = (size_t)count;
    }
    buffers->out_used = MIN(block->size - block->given, buffers->out_size);
    memcpy(buffers->out, block->unpacked + block->given, buffers->out_used);
    return (block->given += buffers->out_used) < block->size ? CODEC_GOES_ON : CODEC_ENDED;
}

static void *bzip2_begin(void)
{
    bz_stream *stream = allocate(sizeof *stream);
    return must(BZ2_bzDecompressInit(stream, 0, 0) == BZ_OK ? stream : NULL);
}

static enum codec_result bzip2_step(void *state, struct codec_buffers *buffers)
{
    bz_stream *stream = state;
    stream->next_in = (char *)buffers->in;
    stream->avail_in = (unsigned)buffers->in_size;
    stream->next_out = (char *)buffers->out;
    stream->avail_out = (unsigned)buffers->out_size;
    int result = BZ2_bzDecompress(stream);
    buffers->in_used = buffers->in_size - stream->avail_in;
    buffers->out_used = buffers->out_size - stream->avail_out;
    buffers->cause = result == BZ_MEM_ERROR ? NO_MEMORY : DAMAGED;
    return result == BZ_STREAM_END ? CODEC_ENDED : result == BZ_OK ? CODEC_GOES_ON : CODEC_FAILED;
}

static void bzip2_end(void *state)
{
    BZ2_bzDecompressEnd(state);
    free(state);
}

static const struct codec gzip = {"gzip", true, gzip_begin, gzip_step, gzip_end};
static const struct codec zstd = {"zstd", false, zstd_begin, zstd_step, zstd_end};
static const struct codec xz = {"xz", true, xz_begin, xz_step, xz_end};
static const struct codec lz4 = {"lz4", false, lz4_begin, lz4_step, lz4_end};
static const struct codec lz4_legacy = {"lz4", false, legacy_begin, legacy_step, free};
static const struct codec bzip2 = {"bzip2", false, bzip2_begin, bzip2_step, bzip2_end};

const struct codec *codec_of(const uint8_t *head, size_t size)
{
    static const struct {
        const struct codec *codec;
        size_t offset;
        const char *bytes;
    } magics[] = {
        {&gzip, 0, "\x1f\x8b"},     {&zstd, 0, "\x28\xb5\x2f\xfd"},
        {&zstd, 1, "\x2a\x4d\x18"}, /* a skippable frame, which pzstd writes first */
        {&xz, 0, "\3757zXZ"},       {&lz4, 0, "\x04\x22\x4d\x18"},
        {&bzip2, 0, "BZh"},         {&lz4_legacy, 0, LEGACY_MAGIC},
    };
    for (size_t i = 0; i < COUNT_OF(magics); i++) {
        size_t length = strlen(magics[i].bytes);
        if (size >= magics[i].offset + length &&
            memcmp(head + magics[i].offset, magics[i].bytes, length) == 0)
            return magics[i].codec;
    }
    return NULL;
}
