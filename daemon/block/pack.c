#include "block/pack.h"

#include <string.h>

#include "block/look_ahead.h"

/* Copies `size` bytes and zeroes the rest of the last 16. */
typedef void copy_function(uint8_t *to, const uint8_t *from, size_t size);

INLINE void copy_plain(uint8_t *to, const uint8_t *from, size_t size)
{
    if (size % PACKET_ALIGNMENT)
        memset(to + size - size % PACKET_ALIGNMENT, 0, PACKET_ALIGNMENT);
    memcpy(to, from, size);
}

INLINE size_t add_with(copy_function *copy, struct block_builder *builder,
                       const struct packet *packets, size_t count)
{
    uint8_t *base = builder->base;
    uint32_t cursor = builder->cursor;
    uint32_t limit = builder->limit;
    uint32_t origin = builder->origin;
    size_t first = builder->count;
    size_t taken = 0;
    count = MIN(count, BLOCK_PACKETS - first);
    struct look_ahead ahead = look_ahead_at(packets, copy == copy_plain ? 0 : count, UINT32_MAX);
    for (; taken < count; taken++) {
        struct packet packet = packets[taken];
        uint32_t end = cursor + (uint32_t)align_up(packet.size, PACKET_ALIGNMENT);
        if (block_size(end, first + taken + 1) > limit)
            break;
        look_ahead_pass(&ahead, packet.size);
        copy(base + cursor, packet.data, packet.size);
        builder->infos[first + taken] =
            (struct gpucap_info){origin, cursor, packet.size, packet.wire_length};
        builder->times[first + taken] = packet.time_ns;
        cursor = end;
    }
    builder->cursor = cursor;
    builder->count = (uint32_t)(first + taken);
    return taken;
}

INLINE void finish_with(copy_function *copy, const struct block_builder *builder,
                        const struct gpucap_header *header)
{
    copy(builder->base + header->info_offset, (const uint8_t *)builder->infos,
         builder->count * sizeof builder->infos[0]);
    copy(builder->base + header->times_offset, (const uint8_t *)builder->times,
         builder->count * sizeof builder->times[0]);
    copy(builder->base, (const uint8_t *)header, sizeof *header);
}

static bool usable_plain(void)
{
    return true;
}

static size_t add_plain(struct block_builder *builder, const struct packet *packets, size_t count)
{
    return add_with(copy_plain, builder, packets, count);
}

static void finish_plain(const struct block_builder *builder, const struct gpucap_header *header)
{
    finish_with(copy_plain, builder, header);
}

const struct packer packer_plain = {"plain", usable_plain, add_plain, finish_plain};

#if defined(__x86_64__)
#include <immintrin.h>

#define TARGET(instructions) __attribute__((target(instructions)))
#define WIDE_WORTHWHILE 192

TARGET("ssse3") INLINE void stream_16(uint8_t *to, const uint8_t *from)
{
    _mm_stream_si128((__m128i *)to, _mm_loadu_si128((const __m128i *)from));
}

/* The last 1 to 15 bytes, read without touching anything outside the packet. */
TARGET("ssse3") INLINE void stream_tail(uint8_t *to, const uint8_t *from, size_t size)
{
    static const int8_t shift[32] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                     11, 12, 13, 14, 15, -1, -1, -1, -1, -1, -1,
                                     -1, -1, -1, -1, -1, -1, -1, -1, -1, -1};
    if (size < 16) {
        uint8_t padded[16] = {0};
        memcpy(padded, from, size);
        stream_16(to, padded);
        return;
    }
    __m128i last = _mm_loadu_si128((const __m128i *)(from + size - 16));
    __m128i order = _mm_loadu_si128((const __m128i *)(shift + 16 - size % 16));
    _mm_stream_si128((__m128i *)(to + size - size % 16), _mm_shuffle_epi8(last, order));
}

TARGET("ssse3") INLINE void line_ssse3(uint8_t *to, const uint8_t *from)
{
    for (int at = 0; at < CACHE_LINE; at += 16)
        stream_16(to + at, from + at);
}

TARGET("avx2") INLINE void line_avx2(uint8_t *to, const uint8_t *from)
{
    _mm256_stream_si256((__m256i *)to, _mm256_loadu_si256((const __m256i *)from));
    _mm256_stream_si256((__m256i *)to + 1, _mm256_loadu_si256((const __m256i *)from + 1));
}

TARGET("avx512f") INLINE void line_avx512f(uint8_t *to, const uint8_t *from)
{
    _mm512_stream_si512((__m512i *)to, _mm512_loadu_si512(from));
}

/* Packets are aligned to 16 bytes only, so wide stores start at the first cache line boundary. */
#define STREAMING_PACKER(isa)                                                                      \
    TARGET(#isa) INLINE void copy_##isa(uint8_t *to, const uint8_t *from, size_t size)             \
    {                                                                                              \
        size_t at = 0;                                                                             \
        if (size >= WIDE_WORTHWHILE)                                                               \
            for (; (uintptr_t)(to + at) % CACHE_LINE; at += 16)                                    \
                stream_16(to + at, from + at);                                                     \
        if ((uintptr_t)(to + at) % CACHE_LINE == 0)                                                \
            for (; at + CACHE_LINE <= size; at += CACHE_LINE)                                      \
                line_##isa(to + at, from + at);                                                    \
        for (; at + 16 <= size; at += 16)                                                          \
            stream_16(to + at, from + at);                                                         \
        if (at < size)                                                                             \
            stream_tail(to, from, size);                                                           \
    }                                                                                              \
    static bool usable_##isa(void)                                                                 \
    {                                                                                              \
        return __builtin_cpu_supports(#isa);                                                       \
    }                                                                                              \
    TARGET(#isa)                                                                                   \
    static size_t add_##isa(struct block_builder *builder, const struct packet *packets,           \
                            size_t count)                                                          \
    {                                                                                              \
        return add_with(copy_##isa, builder, packets, count);                                      \
    }                                                                                              \
    TARGET(#isa)                                                                                   \
    static void finish_##isa(const struct block_builder *builder,                                  \
                             const struct gpucap_header *header)                                   \
    {                                                                                              \
        finish_with(copy_##isa, builder, header);                                                  \
        _mm_sfence();                                                                              \
    }                                                                                              \
    static const struct packer packer_##isa = {#isa, usable_##isa, add_##isa, finish_##isa}

STREAMING_PACKER(avx512f);
STREAMING_PACKER(avx2);
STREAMING_PACKER(ssse3);

const struct packer *const packers[] = {&packer_avx512f, &packer_avx2, &packer_ssse3, &packer_plain,
                                        NULL};
#else
const struct packer *const packers[] = {&packer_plain, NULL};
#endif

const struct packer *packer_streaming(void)
{
    for (const struct packer *const *packer = packers; *packer; packer++)
        if ((*packer)->usable())
            return *packer;
    return &packer_plain;
}
