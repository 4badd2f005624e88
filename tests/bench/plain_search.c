#include "plain_search.h"

#include <stdlib.h>

#include "base/thread.h"
#include "workload.h"

/* After each so many bytes, the search gives up unless some string starts with them. */
#define STEP_BYTES 8
#define FILTER_BITS_PER_KEY 32

struct string_set {
    const struct patterns *strings;
    uint8_t folded[256];
    uint32_t *slots; /* an entry's number from 1, or 0 */
    size_t slot_count;
    uint8_t *filter; /* a bit for the hash of each string, and of its start at each step */
    uint64_t filter_bits;
    bool has_size[LIST_LINE_MAX_BYTES + 1];
};

struct searcher {
    struct thread thread;
    const struct string_set *set;
    const struct frame *frames;
    bool *kept;
    size_t count;
};

static uint64_t extend(const struct string_set *set, uint64_t hash, uint8_t byte)
{
    return hash * 0x100000001b3u + set->folded[byte] + 1;
}

static bool equals(const struct string_set *set, uint32_t entry, const uint8_t *bytes, size_t size)
{
    const struct line *line = &set->strings->lines.items[entry - 1];
    const uint8_t *text = (const uint8_t *)line_text(&set->strings->lines, line);
    bool is_equal = line->size == size;
    for (size_t i = 0; is_equal && i < size; i++)
        is_equal = set->folded[text[i]] == set->folded[bytes[i]];
    return is_equal;
}

static uint32_t *slot_of(const struct string_set *set, uint64_t hash, const uint8_t *bytes,
                         size_t size)
{
    size_t at = draw_below(&hash, set->slot_count);
    while (set->slots[at] && !equals(set, set->slots[at], bytes, size))
        at = (at + 1) % set->slot_count;
    return &set->slots[at];
}

static bool starts_with_a_string(const struct string_set *set, const uint8_t *text, size_t most)
{
    uint64_t hash = 0;
    for (size_t size = 1; size <= most; size++) {
        hash = extend(set, hash, text[size - 1]);
        if (!set->has_size[size] && size % STEP_BYTES)
            continue;
        uint32_t bit = draw_below(&(uint64_t){hash}, set->filter_bits);
        bool may = set->filter[bit / 8] >> bit % 8 & 1;
        if (may && *slot_of(set, hash, text, size))
            return true;
        if (!may && size % STEP_BYTES == 0)
            break;
    }
    return false;
}

static void *search(void *argument)
{
    const struct searcher *searcher = argument;
    for (size_t i = 0; i < searcher->count; i++) {
        struct payload_view payload = frame_payload(&searcher->frames[i]);
        bool found = false;
        for (size_t at = 0; searcher->kept[i] && !found && at < payload.size; at++)
            found = starts_with_a_string(searcher->set, payload.data + at, payload.size - at);
        searcher->kept[i] = found;
    }
    return NULL;
}

static void add_string(struct string_set *set, const struct line *line)
{
    const uint8_t *text = (const uint8_t *)line_text(&set->strings->lines, line);
    uint64_t hash = 0;
    for (size_t size = 1; size <= line->size; size++) {
        hash = extend(set, hash, text[size - 1]);
        if (size < line->size && size % STEP_BYTES)
            continue;
        uint32_t bit = draw_below(&(uint64_t){hash}, set->filter_bits);
        set->filter[bit / 8] |= 1u << bit % 8;
    }
    set->has_size[line->size] = true;
    *slot_of(set, hash, text, line->size) = line_entry(&set->strings->lines, line);
}

static struct string_set *make_set(const struct patterns *strings)
{
    const struct lines *lines = &strings->lines;
    struct string_set *set = allocate(sizeof *set);
    set->strings = strings;
    for (unsigned byte = 0; byte < 256; byte++)
        set->folded[byte] =
            (uint8_t)(strings->nocase && byte >= 'A' && byte <= 'Z' ? byte + 'a' - 'A' : byte);
    set->slot_count = 2 * (size_t)lines->count + 1;
    set->slots = allocate(set->slot_count * sizeof *set->slots);
    set->filter_bits =
        MIN(FILTER_BITS_PER_KEY * (lines->size / STEP_BYTES + lines->count + KIB), UINT32_MAX);
    set->filter = allocate(set->filter_bits / 8 + 1);
    FOR_EACH_LINE (lines)
        add_string(set, line);
    return set;
}

int plain_search(const struct patterns *strings, const struct frame_set *frame_set, bool kept[],
                 struct error *error)
{
    struct string_set *set = make_set(strings);
    unsigned count = thread_core_count();
    struct searcher *searchers = allocate(count * sizeof *searchers);
    int result = 0;
    for (unsigned i = 0; i < count && result == 0; i++) {
        size_t first = frame_set->count * i / count;
        searchers[i].set = set;
        searchers[i].frames = frame_set->frames + first;
        searchers[i].kept = kept + first;
        searchers[i].count = frame_set->count * (i + 1) / count - first;
        result = thread_start(&searchers[i].thread, "oracle", search, &searchers[i], error);
    }
    for (unsigned i = 0; i < count; i++)
        thread_join(&searchers[i].thread);
    free(searchers);
    free(set->slots);
    free(set->filter);
    free(set);
    return result;
}
