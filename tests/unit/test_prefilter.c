/* What a GPU runs on payloads, played by one CPU thread for each lane of a warp in turn. */
#include <stdio.h>
#include <unistd.h>

#include <hs.h>

#include "check.h"
#include "lists/device/prefilter.h"
#include "lists/list.h"

#define LANES 32
#define ROOM 512

static struct list *load(const char *text, enum list_kind kind, bool nocase)
{
    struct error error;
    FILE *file = must(tmpfile());
    char *path = text_format("/proc/self/fd/%d", fileno(file));
    fputs(text, file);
    fflush(file);
    struct list *list = list_load(path, kind, nocase, &error);
    fclose(file);
    free(path);
    return list;
}

static bool any_lane_passes(const struct list *list, struct payload payload)
{
    bool passes = false;
    for (uint32_t lane = 0; lane < LANES; lane++)
        passes |= list->kind == LIST_REGEXES
                      ? prefilter_passes(list->table.data, payload, lane, LANES) != 0
                      : anchors_find(list->table.data, payload, lane, LANES).entry != 0;
    return passes;
}

/* Returns how many of many payloads Hyperscan matches, and adds up those that the lanes pass. */
static unsigned compare(struct list *list, const char *letters, unsigned short seed[3],
                        unsigned *passed)
{
    static uint8_t packet[ROOM + PAYLOAD_OVERREAD_BYTES] CACHE_ALIGNED;
    unsigned matched = 0;
    for (int round = 0; round < 300; round++) {
        struct gpucap_layers layers = {.payload = random_below(seed, 16),
                                       .payload_size =
                                           1 + random_below(seed, round % 8 ? 12 : 400)};
        struct payload payload = {packet, layers.payload, layers.payload + layers.payload_size, 0};
        for (uint32_t i = 0; i < payload.end + PAYLOAD_OVERREAD_BYTES; i++)
            packet[i] = (uint8_t)letters[random_below(seed, (uint32_t)strlen(letters))];
        bool matches = list_search(list, packet, &layers);
        bool passes = any_lane_passes(list, payload);
        if (matches && !passes)
            print_error("%s misses \"%.*s\"\n", list->lines.text, (int)layers.payload_size,
                        packet + payload.start);
        assert_true(passes || !matches);
        matched += matches;
        *passed += passes;
    }
    return matched;
}

static bool is_accepted(const char *regex)
{
    hs_expr_info_t *info = NULL;
    hs_compile_error_t *refusal = NULL;
    bool accepted = hs_expression_info(regex, 0, &info, &refusal) == HS_SUCCESS && info->min_width;
    free(info);
    hs_free_compile_error(refusal);
    return accepted;
}

/* Scraps of syntax in any order find what a reader of regexes takes otherwise than Hyperscan. */
TEST(no_match_of_any_regex_is_prefiltered_out)
{
    static const char *const scraps[] = {
        "a",     "b",      "ab",   "ba",    "A",     "aab",      "1",         "]",
        "-",     "{",      "}",    "(",     "(",     ")",        ")",         "(?:",
        "|",     "|",      "?",    "*",     "+",     "{2}",      "{1,}",      "{0,2}",
        "{1,2}", "{,2}",   "[",    "[^",    "[ab]",  "[a-b1]",   ".",         "^",
        "$",     "\\b",    "\\d",  "\\W",   "\\x61", "\\141",    "\\]",       "\\\\",
        "\\Q",   "\\E",    "(?i)", "(?-i)", "(?m)",  "(?i:",     "(?#",       "(?x)",
        " ",     "\\n",    "\\A",  "\\z",   "(a|b)", "(ab|b1|)", "[:alpha:]", "[[:upper:]]",
        "(?s)",  "\\x{62}"};
    unsigned short seed[3] = {1, 2, 3};
    unsigned matched = 0;
    unsigned passed = 0;
    unsigned tried = 0;
    while (tried < 400) {
        char regex[256] = "";
        char *end = regex;
        for (uint32_t left = 2 + random_below(seed, 9); left; left--)
            end = stpcpy(end, scraps[random_below(seed, COUNT_OF(scraps))]);
        struct list *list = is_accepted(regex) ? load(regex, LIST_REGEXES, tried % 4 == 0) : NULL;
        if (!list)
            continue;
        matched += compare(list, "aaaabbbAB1", seed, &passed);
        matched += compare(list, "aaabbA1]-{}\n \\", seed, &passed);
        list_release(list);
        tried++;
    }
    assert_in_range(matched, tried * 600 / 10, passed);
    assert_in_range(passed, matched, tried * 600 / 2);
}

TEST(lanes_find_exactly_the_strings_that_hyperscan_does)
{
    unsigned short seed[3] = {4, 5, 6};
    unsigned total = 0;
    for (unsigned round = 0; round < 40; round++) {
        char text[1024];
        char *end = text;
        for (uint32_t count = 1 + random_below(seed, 30); count; count--, *end++ = '\n')
            for (uint32_t size = 1 + round % 10 + random_below(seed, 8); size; size--)
                *end++ = "aabB"[random_below(seed, 4)];
        *end = '\0';
        struct list *list = must(load(text, LIST_STRINGS, round % 3 == 0));
        unsigned passed = 0;
        unsigned matched = compare(list, "aabB", seed, &passed);
        assert_int_equal(passed, matched);
        total += matched;
        list_release(list);
    }
    assert_in_range(total, 1000, 11000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_match_of_any_regex_is_prefiltered_out),
        cmocka_unit_test(lanes_find_exactly_the_strings_that_hyperscan_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
