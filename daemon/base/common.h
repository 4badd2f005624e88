/* Small arithmetic and layout helpers that every module uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

#define CACHE_LINE 64
#define CACHE_ALIGNED __attribute__((aligned(CACHE_LINE)))
#define INLINE static inline __attribute__((always_inline))
/* GCC takes a function that only prefetches for one with no effect, and drops its calls. */
#define PREFETCHING INLINE
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#define QUOTED(text) #text
#define TEXT_OF(macro) QUOTED(macro)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* `unit` is a power of two. */
static inline uint64_t align_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) & ~(unit - 1);
}

static inline uint64_t bits_below(unsigned count)
{
    return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

/* Clears the lowest set bit of a non-empty set and returns its number. */
static inline unsigned take_lowest_bit(uint64_t *bits)
{
    unsigned number = (unsigned)__builtin_ctzll(*bits);
    *bits &= *bits - 1;
    return number;
}

/* Zeroed, cache-line aligned and resident. Ends the program when the host is out of memory, so it
 * is for bookkeeping only: anything that the user sizes is mapped, and its failure reported. */
void *allocate(size_t size_bytes);

/* asprintf and strdup, on the same terms. The copy of NULL is NULL. */
char *text_format(const char *format, ...) PRINTF_LIKE(1);
char *text_copy(const char *text);

/* Copies as much as fits, and always ends the copy. */
void text_set(char *to, size_t size, const char *text);
#define TEXT_SET(array, text) text_set(array, sizeof(array), text)

/* NULL is the same as an empty text. */
bool text_equals(const char *one, const char *other);

bool text_is_identifier(const char *text);

/* Passes on a fresh allocation; ends the program if it is NULL. */
void *must(void *allocation);
