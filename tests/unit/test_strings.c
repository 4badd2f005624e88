/* Strings that repeat and overlap, against a plain search: in a payload, by a warp's lanes in turn,
 * and from one segment to the next. */
#include <stdio.h>

#include "check.h"
#include "lists/device/trie.h"
#include "lists/list.h"

#define LANES 32
#define STRINGS_MOST 40
#define SOURCE_BYTES 400
#define TEXT_BYTES 700
#define ROUNDS 150
#define TEXTS 20

struct sample {
    uint8_t source[SOURCE_BYTES];
    uint8_t strings[STRINGS_MOST][SOURCE_BYTES];
    uint32_t sizes[STRINGS_MOST];
    uint32_t count;
    bool nocase;
    bool is_short; /* some strings are their own anchors */
    struct list *list;
};

static uint8_t random_letter(unsigned short seed[3])
{
    return (uint8_t) "aaabA"[random_below(seed, 5)];
}

/* A piece of the source, now and then with one letter changed. */
static void cut(const struct sample *sample, unsigned short seed[3], uint8_t *to, uint32_t size)
{
    uint32_t start = random_below(seed, 2) * random_below(seed, SOURCE_BYTES - size);
    memcpy(to, sample->source + start, size);
    if (random_below(seed, 2))
        to[random_below(seed, size)] = (uint8_t) "cdC"[random_below(seed, 3)];
}

/* All the strings come from one text, which is periodic but for a few places. */
static void make_sample(struct sample *sample, unsigned round, unsigned short seed[3])
{
    static const uint32_t periods[] = {1, 2, 3, 7, 9, 33, 100, SOURCE_BYTES};
    uint32_t period = periods[round % COUNT_OF(periods)];
    for (uint32_t i = 0; i < SOURCE_BYTES; i++)
        sample->source[i] = i < period || !random_below(seed, 150) ? random_letter(seed)
                                                                   : sample->source[i - period];
    sample->count = 1 + random_below(seed, STRINGS_MOST);
    sample->nocase = round % 3 == 0;
    FILE *file = must(tmpfile());
    uint32_t least = sample->is_short ? 1 + round % 10 : 20 + random_below(seed, 60);
    for (uint32_t i = 0; i < sample->count; i++) {
        sample->sizes[i] = least + random_below(seed, round % 5 ? 20 : 300);
        cut(sample, seed, sample->strings[i], sample->sizes[i]);
        fprintf(file, "%.*s\n", (int)sample->sizes[i], sample->strings[i]);
    }
    fflush(file);
    char *path = text_format("/proc/self/fd/%d", fileno(file));
    sample->list = must(
        list_load(&(struct paths){&path, 1}, LIST_STRINGS, sample->nocase, &(struct error){0}));
    fclose(file);
    free(path);
}

static void make_text(const struct sample *sample, unsigned short seed[3], uint8_t *text)
{
    uint32_t most = 30 + random_below(seed, 120);
    for (uint32_t at = 0, size; at < TEXT_BYTES + PAYLOAD_OVERREAD_BYTES; at += size) {
        size = 1 + random_below(seed, most);
        size = MIN(size, TEXT_BYTES + PAYLOAD_OVERREAD_BYTES - at);
        cut(sample, seed, text + at, size);
        if (!random_below(seed, 2))
            text[at] = '.';
    }
}

static bool lies_at(const struct sample *sample, uint32_t index, const uint8_t *text)
{
    const char *string = (const char *)sample->strings[index];
    return (sample->nocase ? strncasecmp : strncmp)(string, (const char *)text,
                                                    sample->sizes[index]) == 0;
}

/* A bit for each string that lies in the payload, and across its boundary if it has one. */
static uint64_t plain_search(const struct sample *sample, struct payload payload)
{
    uint64_t found = 0;
    for (uint32_t i = 0; i < sample->count; i++)
        for (uint32_t at = payload.start; at + sample->sizes[i] <= payload.end; at++)
            if (!payload.boundary ||
                (at < payload.boundary && at + sample->sizes[i] > payload.boundary))
                found |= (uint64_t)lies_at(sample, i, payload.base + at) << i;
    return found;
}

static void assert_is_one_of(uint32_t entry, uint64_t found)
{
    assert_true(entry ? found >> (entry - 1) & 1 : !found);
}

static bool lanes_find(const struct table *table, struct payload payload)
{
    bool finds = false;
    bool has_excerpt = false;
    for (uint32_t lane = 0; lane < LANES; lane++) {
        struct hit hit = anchors_find(table, payload, lane, LANES);
        finds |= hit.entry != 0;
        has_excerpt |= hit.has_excerpt != 0;
    }
    for (uint32_t lane = 0; has_excerpt && lane < LANES; lane++)
        finds |= trie_finds(table, payload, lane, LANES) != 0;
    return finds;
}

TEST(each_search_of_a_payload_agrees_with_a_plain_one)
{
    static struct sample sample;
    static uint8_t text[TEXT_BYTES + PAYLOAD_OVERREAD_BYTES] CACHE_ALIGNED;
    unsigned short seed[3] = {1, 2, 3};
    unsigned matched = 0;
    for (unsigned round = 0; round < ROUNDS; round++) {
        make_sample(&sample, round, seed);
        const struct table *table = sample.list->table.data;
        for (unsigned i = 0; i < TEXTS; i++) {
            make_text(&sample, seed, text);
            struct gpucap_layers layers = {.payload = random_below(seed, 50)};
            layers.payload_size = 1 + random_below(seed, TEXT_BYTES - 50);
            struct payload payload = {text, layers.payload, layers.payload + layers.payload_size,
                                      0};
            uint64_t found = plain_search(&sample, payload);
            assert_is_one_of(search_strings(table, payload), found);
            assert_is_one_of(list_search(sample.list, text, &layers), found);
            assert_int_equal(lanes_find(table, payload), found != 0);
            matched += found != 0;
        }
        list_release(sample.list);
    }
    assert_in_range(matched, ROUNDS * TEXTS / 5, ROUNDS * TEXTS * 4 / 5);
}

TEST(lanes_find_short_strings_in_short_payloads)
{
    static struct sample sample = {.is_short = true};
    static uint8_t text[TEXT_BYTES + PAYLOAD_OVERREAD_BYTES] CACHE_ALIGNED;
    unsigned short seed[3] = {4, 5, 6};
    unsigned matched = 0;
    for (unsigned round = 0; round < ROUNDS; round++) {
        make_sample(&sample, round, seed);
        make_text(&sample, seed, text);
        for (unsigned i = 0; i < TEXTS; i++) {
            struct payload payload = {text, .start = random_below(seed, 600)};
            payload.end = payload.start + 1 + random_below(seed, 24);
            bool finds = plain_search(&sample, payload);
            assert_int_equal(lanes_find(sample.list->table.data, payload), finds);
            matched += finds;
        }
        list_release(sample.list);
    }
    assert_in_range(matched, ROUNDS * TEXTS / 10, ROUNDS * TEXTS * 9 / 10);
}

/* Where a segment has a whole string as well, that one is named instead. */
TEST(a_state_carries_a_string_from_segment_to_segment)
{
    static struct sample sample;
    static uint8_t text[TEXT_BYTES + PAYLOAD_OVERREAD_BYTES] CACHE_ALIGNED;
    unsigned short seed[3] = {4, 5, 6};
    unsigned matched = 0;
    for (unsigned round = 0; round < ROUNDS; round++) {
        make_sample(&sample, round, seed);
        make_text(&sample, seed, text);
        uint64_t reached = 0;
        for (uint32_t boundary = 0, end; boundary < TEXT_BYTES; boundary = end) {
            end = boundary + 1 + random_below(seed, round % 2 ? 60 : 8);
            end = MIN(end, TEXT_BYTES);
            struct payload payload = {text, boundary - MIN(boundary, SHORT_STRING_BYTES - 1), end,
                                      boundary};
            uint32_t entry = search_across(sample.list->table.data, payload, &reached);
            struct payload segment = {text, boundary, end, 0};
            if (state_depth(reached) <= end - boundary)
                reached = trie_state_after(sample.list->table.data, segment);
            if (plain_search(&sample, segment))
                continue;
            assert_is_one_of(entry,
                             plain_search(&sample, (struct payload){text, 0, end, boundary}));
            matched += entry != 0;
        }
        list_release(sample.list);
    }
    assert_true(matched > ROUNDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_search_of_a_payload_agrees_with_a_plain_one),
        cmocka_unit_test(lanes_find_short_strings_in_short_payloads),
        cmocka_unit_test(a_state_carries_a_string_from_segment_to_segment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
