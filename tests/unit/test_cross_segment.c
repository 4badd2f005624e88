/* A stream that is cut into TCP segments, from the worker's flags to the daemon's finds, against a
 * plain search. */
#include <stdio.h>

#include "check.h"
#include "flow/cross_segment.h"
#include "flow/device/describe.h"
#include "lists/finds.h"

#define STRINGS 12
#define LONGEST_BYTES 90
#define STREAM_BYTES 6000
#define HEADER_BYTES 54
#define ROUNDS 400

struct rig {
    char strings[STRINGS][LONGEST_BYTES + 1];
    char stream[STREAM_BYTES + LONGEST_BYTES];
    struct list_set lists;
    struct flow_plan plan;
    struct flow_table table;
    struct flow flow;
    uint8_t frame[HEADER_BYTES + STREAM_BYTES] CACHE_ALIGNED;
};

static void make_list(struct rig *rig, unsigned round, unsigned short seed[3])
{
    static const uint32_t ranges[][2] = {{2, 9}, {6, 12}, {8, 33}, {28, 40}, {2, LONGEST_BYTES}};
    const uint32_t *range = ranges[round % COUNT_OF(ranges)];
    FILE *file = must(tmpfile());
    for (char(*string)[LONGEST_BYTES + 1] = rig->strings; string < rig->strings + STRINGS;
         string++) {
        uint32_t size = range[0] + random_below(seed, range[1] - range[0] + 1);
        for (uint32_t i = 0; i < size; i++)
            (*string)[i] = (char)('a' + random_below(seed, round % 3 ? 26 : 3));
        (*string)[size] = 0;
        fprintf(file, "%s\n", *string);
    }
    fflush(file);
    char *path = text_format("/proc/self/fd/%d", fileno(file));
    struct list *list =
        must(list_load(&(struct paths){&path, 1}, LIST_STRINGS, round % 2, &(struct error){0}));
    const struct table *table = list->table.data;
    fclose(file);
    free(path);
    rig->lists = (struct list_set){1, {{list, 1}}};
    rig->plan = (struct flow_plan){.splitting = 1,
                                   .epoch = 1 + round % PLAN_EPOCHS,
                                   .lists = &rig->lists,
                                   .longest_string = table->prefixes.longest,
                                   .string_table_count = 1,
                                   .string_tables = {table},
                                   .string_lists = {list}};
}

/* Whole strings, their starts and gaps, with a capital here and there. */
static void make_stream(struct rig *rig, unsigned short seed[3])
{
    for (char *at = rig->stream; at < rig->stream + STREAM_BYTES;) {
        const char *string = rig->strings[random_below(seed, STRINGS)];
        uint32_t size = (uint32_t)strlen(string);
        uint32_t luck = random_below(seed, 4);
        size = luck ? size : 1 + random_below(seed, size);
        if (luck == 1)
            memset(at, '.', size);
        else
            memcpy(at, string, size);
        if (luck == 2)
            at[random_below(seed, size)] += 'A' - 'a';
        at += size;
    }
}

/* A bit for each string that starts from `first` to before `last`, and ends within the segment. */
static uint32_t plain_search(const struct rig *rig, uint32_t first, uint32_t last, uint32_t start,
                             uint32_t end)
{
    uint32_t found = 0;
    for (uint32_t i = 0; i < STRINGS; i++) {
        size_t size = strlen(rig->strings[i]);
        for (uint32_t at = first; at < last; at++)
            if (at + size > start && at + size <= end &&
                !(rig->lists.uses->list->nocase ? strncasecmp : strncmp)(rig->strings[i],
                                                                         rig->stream + at, size))
                found |= 1u << i;
    }
    return found;
}

/* Returns the entry that the segment completes, or 0. */
static uint32_t take_segment(struct rig *rig, uint32_t start, uint32_t size, uint32_t *flags)
{
    const uint8_t header[HEADER_BYTES] = {[12] = 8,
                                          [14] = 0x45,
                                          [16] = (uint8_t)((40 + size) >> 8),
                                          (uint8_t)(40 + size),
                                          [23] = 6,
                                          [40] = (uint8_t)(start >> 8),
                                          (uint8_t)start,
                                          [46] = 0x50,
                                          METADATA_ACK};
    memcpy(mempcpy(rig->frame, header, sizeof header), rig->stream + start, size);
    struct gpucap_info info = {.size = HEADER_BYTES + size};
    struct gpucap_layers layers;
    struct flow_metadata metadata = {0};
    gpucap_parse(rig->frame, info.size, 1, &layers);
    flow_describe_packet(gpucap_walk_start(rig->frame, info.size, 1), &layers,
                         (struct flow_request){.wants = FLOW_REQUEST_SPLIT_STRINGS}, &metadata);
    *flags = flow_find_prefixes(rig->plan.string_tables[0], rig->frame, &layers, metadata.head,
                                metadata.tail);
    metadata.flags |= *flags;
    struct block_view view = {.plan = &rig->plan,
                              .expressed = &(uint64_t){1},
                              .block = rig->frame,
                              .infos = &info,
                              .times = &(uint64_t){0},
                              .link_type = 1};
    struct pick pick = {0};
    cross_segment_take(&rig->table, &rig->flow, &view, &metadata, &pick);
    uint32_t entry = finds_entry(pick.finds, rig->lists.uses->list);
    assert_int_equal(pick.rules, entry != 0);
    finds_free(pick.finds);
    return entry;
}

static void end_round(struct rig *rig)
{
    flow_restart(&rig->table, &rig->flow);
    list_release(rig->lists.uses->list);
}

/* A segment that also holds a whole string meets the rule anyway. */
TEST(every_string_across_a_boundary_is_found_and_no_other)
{
    static struct rig rig = {.table.extension_budget = MIB};
    static const uint32_t most_sizes[] = {1, 3, 9, 20, 45, 100, 200};
    unsigned short seed[3] = {7, 8, 9};
    unsigned matched = 0;
    for (unsigned round = 0; round < ROUNDS; round++) {
        make_list(&rig, round, seed);
        make_stream(&rig, seed);
        uint32_t most = most_sizes[round % COUNT_OF(most_sizes)];
        for (uint32_t start = 0, end, flags; start < MIN(100 * most, STREAM_BYTES); start = end) {
            end = start + 1 + random_below(seed, most);
            uint32_t entry = take_segment(&rig, start, MIN(end, STREAM_BYTES) - start, &flags);
            if (end > STREAM_BYTES || plain_search(&rig, start, end, start, end))
                continue;
            uint32_t found =
                plain_search(&rig, start - MIN(start, LONGEST_BYTES), start, start, end);
            assert_true(entry ? found >> (entry - 1) & 1 : !found);
            matched += entry != 0;
        }
        end_round(&rig);
    }
    assert_true(matched > 10 * ROUNDS);
}

/* A bit for each string that the segment gives its last missing byte. */
static uint32_t plain_fill(const struct rig *rig, bool has[], uint32_t start, uint32_t end)
{
    uint32_t found = 0;
    for (uint32_t i = 0; i < STRINGS; i++) {
        uint32_t size = (uint32_t)strlen(rig->strings[i]);
        for (uint32_t at = start - MIN(start, size - 1); at < end; at++) {
            if (!(plain_search(rig, at, at + 1, at, at + size) >> i & 1))
                continue;
            bool is_whole = true;
            bool is_new = false;
            for (uint32_t n = at; n < at + size; n++) {
                is_whole &= has[n] || (n >= start && n < end);
                is_new |= !has[n];
            }
            found |= (uint32_t)(is_whole && is_new) << i;
        }
    }
    memset(has + start, true, end - start);
    return found;
}

TEST(segments_may_come_in_any_order_and_overlap)
{
    static struct rig rig = {.table.extension_budget = MIB};
    static const uint32_t most_sizes[] = {1, 3, 9, 20, 45, 100, 200};
    unsigned short seed[3] = {4, 5, 6};
    unsigned matched = 0;
    for (unsigned round = 0; round < ROUNDS / 2; round++) {
        bool has[sizeof rig.stream] = {false};
        make_list(&rig, round, seed);
        make_stream(&rig, seed);
        uint32_t most = most_sizes[round % COUNT_OF(most_sizes)];
        uint32_t total = MIN(100 + 12 * most, STREAM_BYTES);
        for (uint32_t turn = 0, end = 0, flags; turn < 4 * total / most; turn++) {
            uint32_t start = random_below(seed, 3) && end < total ? end : random_below(seed, total);
            end = start + 1 + random_below(seed, most);
            uint32_t entry = take_segment(&rig, start, end - start, &flags);
            uint32_t found = plain_fill(&rig, has, start, end);
            if (plain_search(&rig, start, end, start, end))
                continue;
            assert_true(entry ? found >> (entry - 1) & 1 : !found);
            matched += entry != 0;
        }
        end_round(&rig);
    }
    assert_true(matched > ROUNDS);
    assert_int_equal(counter_get(&rig.table.counts[FLOWS_ABANDONED_GAPS]), 0);
    assert_int_equal(rig.table.extension_bytes, 0);
}

TEST(gaps_past_the_limit_are_counted_and_the_newest_are_kept)
{
    static struct rig rig = {.table.extension_budget = MIB};
    unsigned short seed[3] = {3};
    uint32_t flags;
    make_list(&rig, 2, seed);
    uint32_t size = (uint32_t)strlen(rig.strings[0]);
    memset(rig.stream, '.', STREAM_BYTES);
    memcpy(rig.stream + 2000, rig.strings[0], size);
    for (uint32_t i = 0; i < 300; i++)
        take_segment(&rig, 2 * i, 1, &flags);
    take_segment(&rig, 2001, size - 1, &flags);
    assert_int_equal(counter_get(&rig.table.counts[FLOWS_ABANDONED_GAPS]), 301 - 256);
    assert_int_equal(take_segment(&rig, 2000, 1, &flags), 1);
    end_round(&rig);
}

TEST(a_prefix_far_from_the_edges_gives_the_daemon_nothing_to_do)
{
    static struct rig rig = {.table.extension_budget = MIB};
    unsigned short seed[3] = {1};
    uint32_t flags;
    make_list(&rig, 4, seed);
    const char *longest = rig.strings[0];
    for (unsigned i = 0; i < STRINGS; i++)
        longest = strlen(rig.strings[i]) > strlen(longest) ? rig.strings[i] : longest;
    assert_true(strlen(longest) > 60);
    memset(rig.stream, '.', STREAM_BYTES);
    memcpy(rig.stream + 100, longest, 40);
    take_segment(&rig, 0, 150, &flags);
    assert_int_equal(flags, 0);
    take_segment(&rig, 0, 140, &flags);
    assert_int_equal(flags, METADATA_OPEN_LONG);
    end_round(&rig);
}

TEST(a_new_lists_prefix_may_start_in_a_segment_that_the_old_list_judged)
{
    static struct rig rig = {.table.extension_budget = MIB};
    unsigned short seed[3] = {2};
    uint32_t flags;
    for (uint32_t before = 1; before <= EDGE_BYTES; before++) {
        static struct rig next;
        make_list(&rig, 2, seed);
        make_list(&next, 7, seed);
        memset(rig.stream, '.', STREAM_BYTES);
        memcpy(rig.stream + 100 - before, next.strings[0], strlen(next.strings[0]));
        assert_int_equal(take_segment(&rig, 0, 100, &flags), 0);
        list_release(rig.lists.uses->list);
        rig.lists = next.lists;
        rig.plan = next.plan;
        assert_int_equal(take_segment(&rig, 100, 100, &flags), 1);
        end_round(&rig);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_string_across_a_boundary_is_found_and_no_other),
        cmocka_unit_test(segments_may_come_in_any_order_and_overlap),
        cmocka_unit_test(gaps_past_the_limit_are_counted_and_the_newest_are_kept),
        cmocka_unit_test(a_prefix_far_from_the_edges_gives_the_daemon_nothing_to_do),
        cmocka_unit_test(a_new_lists_prefix_may_start_in_a_segment_that_the_old_list_judged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
