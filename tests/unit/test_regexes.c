/* The automata and their prefilter, against Hyperscan. REGEX_SEED and REGEX_SCALE make the random
 * tests others and longer. */
#include <stdio.h>
#include <unistd.h>

#include <hs.h>

#include "check.h"
#include "lanes.h"
#include "lists/list.h"
#include "lists/regex/compile.h"
#include "lists/regex/syntax.h"

#define ROOM 8192
#ifdef __SANITIZE_ADDRESS__
#define ROUNDS 40 /* it makes each compile ten times as slow */
#else
#define ROUNDS 200
#endif
#define PICK(seed, array) ((array)[random_below(seed, COUNT_OF(array))])

struct text {
    uint32_t size;
    uint8_t bytes[ROOM];
};

struct tally {
    unsigned tried;
    unsigned matched;
    unsigned unsure;
};

/* The latest list that was loaded, with an NFA for every regex. */
static struct table *of_nfas;

static void compile_nfas(const struct list *list)
{
    const struct lines *lines = &list->lines;
    struct table_builder builder = {.nocase = list->nocase};
    char **regexes = allocate(lines->count * sizeof *regexes);
    const char **doubts = allocate(lines->count * sizeof *doubts);
    FOR_EACH_LINE (lines)
        regexes[line - lines->items] = must(strndup(line_text(lines, line), line->size));
    builder_add(&builder, NULL, sizeof *builder.table);
    regexes_compile(&builder, regexes, lines->count, 0, doubts);
    free(of_nfas);
    of_nfas = builder.table;
    for (uint32_t i = 0; i < lines->count; i++)
        free(regexes[i]);
    free(regexes);
    free(doubts);
}

static unsigned setting(const char *name)
{
    const char *text = getenv(name);
    return text ? (unsigned)strtoul(text, NULL, 10) : 1;
}

static struct list *load(const char *text, bool nocase)
{
    struct error error;
    FILE *file = must(tmpfile());
    char *path = text_format("/proc/self/fd/%d", fileno(file));
    fputs(text, file);
    fflush(file);
    struct list *list = list_load(&(struct paths){&path, 1}, LIST_REGEXES, nocase, &error);
    fclose(file);
    free(path);
    if (list)
        compile_nfas(list);
    return list;
}

static bool is_accepted(const char *regex)
{
    hs_expr_info_t *info = NULL;
    hs_compile_error_t *refusal = NULL;
    bool accepted = hs_expression_info(regex, 0, &info, &refusal) == HS_SUCCESS;
    free(info);
    hs_free_compile_error(refusal);
    return accepted;
}

/* The bytes around the payload are its own again, so that a read beyond it would find a match. */
static void compare(struct list *list, const struct text *text, struct tally *tally)
{
    static uint8_t packet[ROOM + 2 * PAYLOAD_OVERREAD_BYTES] CACHE_ALIGNED;
    struct gpucap_layers layers = {.payload = tally->tried % 16, .payload_size = text->size};
    struct payload payload = {packet, layers.payload, layers.payload + text->size, 0};
    for (uint32_t i = 0; text->size && i < payload.end + PAYLOAD_OVERREAD_BYTES; i++)
        packet[i] = text->bytes[(i + 16 * text->size - payload.start) % text->size];
    uint32_t expected = list_search(list, packet, &layers);
    const struct table *tables[] = {of_nfas, list->table.data};
    uint32_t result = 0;
    for (size_t i = 0; i < COUNT_OF(tables) && text->size; i++) {
        result = lanes_find_regex(tables[i], payload, tally->tried % 5 ? 32 : 1);
        uint32_t entry =
            search_fallbacks(list->searchers, list->table.data, packet, &layers, result);
        if (entry != expected)
            print_error("%.2000s\nwith nocase %d, in table %zu, on \"%.*s\"\n", list->lines.text,
                        list->nocase, i, (int)text->size, text->bytes);
        assert_int_equal(entry, expected);
    }
    tally->tried++;
    tally->matched += expected != 0;
    tally->unsure += (result & REGEX_UNSURE) != 0;
}

static void put(struct text *text, unsigned byte)
{
    if (text->size < ROOM)
        text->bytes[text->size++] = (uint8_t)byte;
}

static void put_letters(struct text *text, const char *letters, uint32_t count,
                        unsigned short seed[3])
{
    while (count--)
        put(text, (uint8_t)letters[random_below(seed, (uint32_t)strlen(letters))]);
}

/* Text that the node matches, but for its assertions; or that is a turn off. */
static void put_example(struct text *text, const struct node *node, const char *letters,
                        unsigned short seed[3])
{
    const struct node *chosen = node->child;
    uint32_t count = 0;
    if (node->kind == NODE_BYTE) {
        unsigned byte = (uint8_t)letters[random_below(seed, (uint32_t)strlen(letters))];
        for (unsigned step = 1 + 2 * random_below(seed, 128);
             count++ < 256 && !class_has(&node->set, byte);)
            byte = (byte + step) % 256;
        put(text, byte);
    } else if (node->kind == NODE_REPEAT) {
        uint32_t most = node->most == UNBOUNDED ? node->least + 40 : node->most;
        const uint32_t counts[] = {node->least, most, node->least + (most > node->least)};
        uint32_t slip = most > 1 ? random_below(seed, 20) : 2;
        count = PICK(seed, counts) + (slip == 0);
        for (count -= count && slip == 1; count && text->size < ROOM; count--)
            put_example(text, chosen, letters, seed);
    } else if (node->kind == NODE_CHOICE) {
        for (const struct node *each = chosen; each; each = each->next)
            chosen = random_below(seed, ++count) ? chosen : each;
        put_example(text, must((void *)chosen), letters, seed);
    } else {
        for (; chosen; chosen = chosen->next)
            put_example(text, chosen, letters, seed);
    }
}

/* On a few examples of the list's regexes at a time, some spoilt, among other letters. */
static void compare_examples(struct list *list, const char *letters, unsigned count,
                             unsigned short seed[3], struct tally *tally)
{
    static const uint32_t gaps[] = {0, 0, 0, 0, 1, 1, 5, 70};
    static struct text text;
    void *known = NULL;
    while (count--) {
        text.size = 0;
        for (uint32_t left = 1 + random_below(seed, 2) * random_below(seed, 4); left; left--) {
            const struct line *line = &list->lines.items[random_below(seed, list->lines.count)];
            char *regex = must(strndup(line_text(&list->lines, line), line->size));
            struct tree tree = syntax_parse(regex, list->nocase, &known);
            put_letters(&text, letters, PICK(seed, gaps), seed);
            uint32_t start = text.size;
            put_example(&text, tree.root, letters, seed);
            if (text.size > start && (left > 1 || !random_below(seed, 3)))
                text.bytes[start + random_below(seed, text.size - start)] = (uint8_t)*letters;
            free(tree.root);
            free(regex);
        }
        put_letters(&text, letters, PICK(seed, gaps), seed);
        put_letters(&text, "\n", !random_below(seed, 8), seed);
        compare(list, &text, tally);
    }
    classes_forget(known);
}

static void compare_letters(struct list *list, const char *letters, unsigned short seed[3],
                            struct tally *tally)
{
    static struct text text;
    for (int round = 0; round < 200; round++) {
        text.size = 0;
        put_letters(&text, letters, 1 + random_below(seed, round % 8 ? 8 : 400), seed);
        compare(list, &text, tally);
    }
}

/* Scraps of syntax in any order find what the parser takes otherwise than Hyperscan. */
TEST(scraps_of_syntax_mean_what_they_do_to_hyperscan)
{
    static const char *const scraps[] = {
        "a",       "b",       "ab",       "ba",        "A",           "aab",    "1",    "]",
        "-",       "{",       "}",        "(",         "(",           ")",      ")",    "(?:",
        "|",       "|",       "?",        "*",         "+",           "{2}",    "{1,}", "{0,2}",
        "{1,2}",   "{,2}",    "[",        "[^",        "[ab]",        "[a-b1]", ".",    "^",
        "$",       "\\b",     "\\d",      "\\W",       "\\x61",       "\\141",  "\\]",  "\\\\",
        "\\Q",     "\\E",     "(?i)",     "(?-i)",     "(?m)",        "(?i:",   "(?#",  "(?x)",
        " ",       "\\n",     "\\A",      "\\z",       "(a|b)",       "\\B",    "\\Z",  "(?s)",
        "[^A]",    "\\x{62}", "(ab|b1|)", "[:alpha:]", "[[:upper:]]", "(?x:",   "(?m:", "(?m)^",
        "[[:",     "\\cJ",    "\\pL",     "\\y",       "(?-x)",       "(?<n>",  "#",    "{0}",
        "\\o{141}"};
    unsigned short seed[3] = {1, 2, (unsigned short)setting("REGEX_SEED")};
    struct tally tally = {0};
    unsigned doubted = 0;
    unsigned count = 2 * ROUNDS * setting("REGEX_SCALE");
    for (unsigned tried = 0; tried < count;) {
        char regex[256] = "";
        char *end = regex;
        for (uint32_t left = 2 + random_below(seed, 9); left; left--)
            end = stpcpy(end, PICK(seed, scraps));
        bool is_line = *regex != '#' && *regex != ' ' && end[-1] != ' ';
        struct list *list = is_line && is_accepted(regex) ? load(regex, tried % 4 == 0) : NULL;
        if (!list)
            continue;
        compare_letters(list, "aaaabbbAB1", seed, &tally);
        compare_letters(list, "aaabbA1y]-{}#\n\n \\", seed, &tally);
        compare_examples(list, " aabA1\n", 50, seed, &tally);
        doubted += list->doubts[0] != NULL;
        list_release(list);
        tried++;
    }
    assert_in_range(tally.matched, tally.tried / 10, tally.tried / 2);
    assert_in_range(doubted, 0, count / 25);
}

static void put_regex(FILE *out, unsigned depth, bool is_rare, unsigned short seed[3])
{
    static const char *const atoms[] = {"a",     "b",          "A",      "1",          "\\n",
                                        "\\x20", "ab",         "abba1",  "\\xe9\\x00", "-b-a-",
                                        "[ab]",  "[^a]",       "\\w",    "\\W",        "[a-b1]",
                                        ".",     "(?i:aB1ab)", "(?s:.)", "\\s",        "\\d"};
    static const char *const counts[] = {"?",     "*",      "+",   "{2}",  "{3,}",  "{0,3}",   "*?",
                                         "{2,5}", "{0,70}", "{9}", "{66}", "{62,}", "{30,130}"};
    static const char *const assertions[] = {"\\b", "\\B", "(^|-)", "($|-)", "(\\b|1)"};
    for (uint32_t left = 1 + random_below(seed, 4); left; left--) {
        uint32_t kind = random_below(seed, 12);
        if (kind == 0) {
            fputs(PICK(seed, assertions), out);
            continue;
        }
        bool is_group = kind < 3 && depth;
        fputs(is_group ? "(" : PICK(seed, atoms), out);
        for (uint32_t branches = is_group ? 1 + random_below(seed, 3) : 0; branches; branches--) {
            put_regex(out, depth - 1, false, seed);
            fputs(branches > 1 ? "|" : random_below(seed, 8) ? ")" : "|)", out);
        }
        if (!random_below(seed, 3))
            fputs(counts[random_below(seed, is_group || depth < 2 ? 8 : COUNT_OF(counts))], out);
        for (uint32_t letters = is_rare && left == 1 ? 6 : 0; letters; letters--)
            fputc("cdefg"[random_below(seed, 5)], out);
    }
}

/* The caller frees it. */
static char *make_regex(bool is_rare, unsigned short seed[3])
{
    static const char *const flags[] = {"", "", "", "(?i)", "(?s)", "(?m)", "(?ms)"};
    static const char *const starts[] = {"", "", "", "^", "^", "\\A"};
    static const char *const ends[] = {"", "", "", "", "$", "$", "\\z", "\\b"};
    for (;;) {
        struct bytes regex;
        FILE *out = must(open_memstream(&regex.data, &regex.size));
        fputs(PICK(seed, flags), out);
        fputs(PICK(seed, starts), out);
        put_regex(out, 2, is_rare, seed);
        put_regex(out, 2, false, seed);
        fputs(PICK(seed, ends), out);
        fclose(out);
        if (is_accepted(regex.data))
            return regex.data;
        free(regex.data);
    }
}

TEST(random_regexes_match_what_hyperscan_does)
{
    unsigned short seed[3] = {3, 4, (unsigned short)setting("REGEX_SEED")};
    struct tally tally = {0};
    for (unsigned round = 0; round < ROUNDS * setting("REGEX_SCALE"); round++) {
        char *regex = make_regex(round % 4 == 0, seed);
        struct list *list = load(regex, round % 5 == 0);
        if (list) {
            compare_examples(list, "-aabbA1 \n", 150, seed, &tally);
            compare_letters(list, "aaabb1-\n", seed, &tally);
            list_release(list);
        }
        free(regex);
    }
    assert_in_range(tally.matched, tally.tried / 10, tally.tried / 2);
    assert_in_range(tally.unsure, 0, tally.matched / 50);
}

TEST(a_list_names_its_first_regex_that_matches)
{
    unsigned short seed[3] = {5, 6, (unsigned short)setting("REGEX_SEED")};
    struct tally tally = {0};
    for (unsigned round = 0; round < setting("REGEX_SCALE"); round++) {
        struct bytes lines;
        FILE *out = must(open_memstream(&lines.data, &lines.size));
        for (unsigned count = 0; count < 70;) {
            char *regex = make_regex(true, seed);
            struct list *alone = load(regex, false);
            if (alone && ++count) {
                fprintf(out, "%s\n", regex);
                list_release(alone);
            }
            free(regex);
        }
        fclose(out);
        struct list *list = must(load(lines.data, round % 2));
        compare_examples(list, "-aabbA1 \n", 20 * ROUNDS, seed, &tally);
        list_release(list);
        free(lines.data);
    }
    assert_in_range(tally.matched, tally.tried / 10, tally.tried * 9 / 10);
}

TEST(a_match_is_found_behind_more_hits_than_are_kept)
{
    static struct text text;
    struct tally tally = {0};
    struct list *list = must(load("needle[a-z]{0,3}!\nthread\\d", false));
    for (unsigned hits = CANDIDATE_HITS - 3; hits < CANDIDATE_HITS + 40; hits++) {
        char *end = (char *)text.bytes;
        for (unsigned i = 0; i < hits; i++)
            end = stpcpy(end, "needlea.");
        text.size =
            (uint32_t)(stpcpy(end, hits % 2 ? "needleab!" : "thread7") - (char *)text.bytes);
        compare(list, &text, &tally);
    }
    assert_int_equal(tally.matched, tally.tried);
    list_release(list);
}

/* A protocol's word or padding makes few candidates, if each regex has something of its own. */
TEST(a_factor_that_many_regexes_have_gives_way_to_their_own)
{
    static const char *const forms[][2] = {
        {"User-Agent: [^\\r\\n]*%c%c%c%c\n", "User-Agent: x"},
        {"A{32}.*%c%c%c%c\n", "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"}};
    static uint8_t text[64] CACHE_ALIGNED;
    for (size_t form = 0; form < COUNT_OF(forms); form++) {
        struct bytes lines;
        FILE *out = must(open_memstream(&lines.data, &lines.size));
        for (int i = 0; i < 200; i++)
            fprintf(out, forms[form][0], 'a' + i % 26, 'a' + i / 26, 'q', 'a' + i % 7);
        fclose(out);
        struct list *list = must(load(lines.data, false));
        struct payload payload = {
            text, 0, (uint32_t)(stpcpy((char *)text, forms[form][1]) - (char *)text), 0};
        struct candidates found;
        candidates_begin(list->table.data, payload, &found, 0, 1);
        candidates_find_factors(list->table.data, payload, &found, 0, 1);
        assert_in_range(found.hit_count, 0, 20);
        list_release(list);
        free(lines.data);
    }
}

TEST(each_regex_of_a_shared_factor_is_run)
{
    static struct text text;
    struct tally tally = {0};
    struct bytes lines;
    FILE *out = must(open_memstream(&lines.data, &lines.size));
    for (int count = 1; count <= 200; count++)
        fprintf(out, count % 2 ? "shared.{%d}\\z\n" : "[0-9a-f]{24}.{%d}\\z\n", count);
    fclose(out);
    struct list *list = must(load(lines.data, false));
    for (unsigned count = 1; count <= 200; count++) {
        char *end = stpcpy((char *)text.bytes, count % 2 ? "shared" : "0123456789abcdef01234567");
        text.size = (uint32_t)((char *)memset(end, '-', count) + count - (char *)text.bytes);
        compare(list, &text, &tally);
    }
    assert_int_equal(tally.matched, 200);
    list_release(list);
    free(lines.data);
}

TEST(long_repeats_take_room_in_proportion_and_are_exact)
{
    unsigned short seed[3] = {7, 8, 9};
    struct tally tally = {0};
    struct list *list = must(load("key=[^&]{300,}&\n"
                                  "(?s)a.{1000}b$\n"
                                  "php\\?.{0,300}=ftp\n"
                                  "(?:\\*\\?){700}\n"
                                  "^[ab]{2045}c\n",
                                  false));
    const struct table *table = list->table.data;
    compare_examples(list, "-aab", 400, seed, &tally);
    assert_in_range(tally.matched, 50, 350);
    assert_int_equal(table->regexes.fallbacks_at, 0);
    assert_in_range(list->table.name.size_bytes - table->regexes.pool_at, 1, 250 * KIB);
    list_release(list);
}

/* Hyperscan gets the payloads that match, and none of the others here. */
TEST(a_regex_past_a_limit_falls_back_only_where_it_could_match)
{
    static const char *const cases[][3] = {
        {"^[ab]{2046}c", "2,048 states", "ab"},
        {"begin(ab|ba|c){900}end", "2,048 states", "beginabab"},
        {"^(a?b?c?d?e?f?g){100}!", "branches", "gag!"},
        {"(*UTF8)caf\xc3\xa9 .{2}noir", "Unicode", "caf\xc3\xa9 noir"},
        {"(*UTF8)(?i)marks", "Unicode", "masks"},
        {"(*UTF8)foo\\p{Pd}bar", "Unicode", "foobar"},
    };
    static struct text text;
    unsigned short seed[3] = {7, 8, 9};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct tally tally = {0};
        struct list *list = must(load(cases[i][0], false));
        assert_non_null(strstr(must((void *)list->doubts[0]), cases[i][1]));
        text.size = (uint32_t)(stpcpy((char *)text.bytes, cases[i][2]) - (char *)text.bytes);
        put_letters(&text, "-", 3000, seed);
        compare(list, &text, &tally);
        assert_int_equal(tally.unsure, 0);
        if (*cases[i][0] != '(')
            compare_examples(list, "-ab", 60, seed, &tally);
        text.size =
            (uint32_t)(stpcpy((char *)text.bytes, "MAR\xe2\x84\xaa\xc5\xbf caf\xc3\xa9 "
                                                  "\xe2\x82\xac\xf0\x9f\x98\x80noir foo\xe2\x80\x93"
                                                  "bar") -
                       (char *)text.bytes);
        compare(list, &text, &tally);
        assert_in_range(tally.matched, 1, tally.unsure);
        list_release(list);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scraps_of_syntax_mean_what_they_do_to_hyperscan),
        cmocka_unit_test(random_regexes_match_what_hyperscan_does),
        cmocka_unit_test(a_list_names_its_first_regex_that_matches),
        cmocka_unit_test(a_match_is_found_behind_more_hits_than_are_kept),
        cmocka_unit_test(a_factor_that_many_regexes_have_gives_way_to_their_own),
        cmocka_unit_test(each_regex_of_a_shared_factor_is_run),
        cmocka_unit_test(long_repeats_take_room_in_proportion_and_are_exact),
        cmocka_unit_test(a_regex_past_a_limit_falls_back_only_where_it_could_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
