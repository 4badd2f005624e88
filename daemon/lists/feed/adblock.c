/* Adblock's lists. Of the rules that hold a host, the highest rank decides, however wide it is.
 * A list's table lets the narrowest entry decide, so the rules that are outranked are left out. */
#include <stdio.h>
#include <stdlib.h>

#include <jansson.h>

#include "lists/feed/layouts.h"

#define OPTION_IMPORTANT 1u
#define OPTION_BADFILTER 2u
#define OPTION_ALL 4u
#define OPTION_DOCUMENT 8u
#define OPTION_THIRD_PARTY 16u
#define OPTION_POPUP 32u
#define OPTION_OTHER 64u

/* With room for "*.", and for a rule's options. */
#define KEY_BYTES (DOMAIN_MAX_BYTES + 16)

struct adblock_rule {
    struct span host;
    unsigned kind; /* of its host; or ENTRY_COMPLEX, if it is not for a whole host */
    unsigned options;
    bool is_exception;
    bool is_exact; /* an exception that does not name the subdomains */
};

struct adblock_reading {
    struct feed *feed;
    json_t *cancelled; /* the rules that a badfilter names, as keys */
    json_t *ranks;     /* by host, the highest rank above 0 */
    json_t *blocks;    /* the same for blocks alone, from 0; only if an exception is exact */
};

static unsigned parse_options(struct span text)
{
    static const struct {
        const char *name;
        unsigned bit;
    } known[] = {{"important", OPTION_IMPORTANT},
                 {"badfilter", OPTION_BADFILTER},
                 {"all", OPTION_ALL},
                 {"document", OPTION_DOCUMENT},
                 {"doc", OPTION_DOCUMENT},
                 {"third-party", OPTION_THIRD_PARTY},
                 {"3p", OPTION_THIRD_PARTY},
                 {"popup", OPTION_POPUP}};
    unsigned options = 0;
    while (text.size) {
        struct span name = span_cut(&text, ",");
        unsigned bit = OPTION_OTHER;
        for (size_t i = 0; i < COUNT_OF(known); i++)
            bit = span_is(name, known[i].name) ? known[i].bit : bit;
        options |= bit;
    }
    return options;
}

static bool is_well_formed(const struct adblock_rule *rule)
{
    uint8_t key[ENTRY_KEY_MAX_BYTES];
    return !entry_parse(rule->host, rule->kind, key, &(uint32_t){0});
}

/* The host that a pattern is for, or nothing. A resolver's lists also have `|host^`, `://host^`,
 * `||host` and lines of a hosts file, which hold that host if not exactly its subdomains. */
static struct span host_of(struct span pattern)
{
    static const char *const starts[] = {"||", "|", "://", "0.0.0.0 ", "127.0.0.1 "};
    const char *start = pattern.at;
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (span_starts(pattern, starts[i])) {
            pattern = span_after(pattern, strlen(starts[i]));
            break;
        }
    }
    struct span host = span_trim(pattern, "|^ ");
    bool is_url_end = pattern.at == start && span_ends(pattern, "|") && !span_ends(pattern, "^|");
    bool is_host = !is_url_end && span_has(host, ".") && !is_one_of(*host.at, ".-_") &&
                   !span_is(host, "0.0.0.0") && !span_is(host, "localhost.localdomain");
    return is_host ? host : span_of("");
}

static struct adblock_rule parse_rule(struct span line)
{
    const char *comment = memmem(line.at, line.size, " #", 2);
    line.size = comment ? (size_t)(comment - line.at) : line.size;
    bool is_exception = span_starts(line, "@@");
    struct span options = span_trim(span_after(line, is_exception ? 2 : 0), " ");
    struct span host = span_cut(&options, "$");
    bool is_anchored = span_starts(host, "||") && (span_ends(host, "^") || span_ends(host, "^|"));
    bool is_exact = is_exception && !span_starts(host, "||") &&
                    (span_starts(host, "|") || span_starts(host, "://"));
    host = is_anchored ? span_trim(host, "|^") : host_of(host);
    struct adblock_rule rule = {host, host.size ? entry_guess(host) : ENTRY_COMPLEX,
                                parse_options(options), is_exception, is_exact};
    bool is_host = (rule.kind == ENTRY_DOMAIN || rule.kind == ENTRY_ADDRESS) &&
                   !span_has(host, "/") && !span_has(host, ":") && !span_ends(host, ".") &&
                   !span_has(span_after(host, span_starts(host, "*.")), "*");
    /* That a rule blocks only a third party is no reason to leave it out, but an exception must
     * hold for all requests. */
    unsigned narrowing = OPTION_OTHER | (is_exception ? OPTION_THIRD_PARTY | OPTION_POPUP : 0);
    /* Between those signs, what is no host is a mistake. Elsewhere it is a pattern. */
    if (!is_host || rule.options & narrowing || (!is_anchored && !is_well_formed(&rule)))
        rule.kind = ENTRY_COMPLEX;
    return rule;
}

/* From 0: a block, an exception, an important block, an important exception. */
static json_int_t rank_of(const struct adblock_rule *rule)
{
    return (rule->options & OPTION_IMPORTANT ? 2 : 0) + rule->is_exception;
}

/* "*.a.example" gives ".a.example", which only the names under it end in. */
static const char *host_key(const struct adblock_rule *rule, char key[KEY_BYTES])
{
    char host[LIST_LINE_MAX_BYTES + 1];
    hosts_normalise(rule->host, host);
    snprintf(key, KEY_BYTES, "%.*s", DOMAIN_MAX_BYTES + 2, host + (*host == '*'));
    return key;
}

/* Only that very host looks for this. */
static const char *exact_key(const struct adblock_rule *rule, char key[KEY_BYTES])
{
    size_t size = strlen(host_key(rule, key));
    snprintf(key + size, KEY_BYTES - size, "|");
    return key;
}

/* A badfilter has the same as the rule that it cancels. */
static const char *rule_key(const struct adblock_rule *rule, char key[KEY_BYTES])
{
    size_t size = strlen(host_key(rule, key));
    snprintf(key + size, KEY_BYTES - size, "%c%u", rule->is_exception ? '@' : '$',
             rule->options & ~OPTION_BADFILTER);
    return key;
}

static bool is_cancelled(const struct adblock_reading *reading, const struct adblock_rule *rule)
{
    char key[KEY_BYTES];
    return json_object_size(reading->cancelled) &&
           json_object_get(reading->cancelled, rule_key(rule, key));
}

/* The highest that the table has for the rule's host and for the domains above it, or -1. */
static json_int_t highest_above(const json_t *table, const struct adblock_rule *rule)
{
    char key[KEY_BYTES];
    json_int_t highest = -1;
    for (const char *at = host_key(rule, key); *at; at++) {
        const json_t *rank =
            at == key || *at == '.' || at[-1] == '.' ? json_object_get(table, at) : NULL;
        highest = rank ? MAX(highest, json_integer_value(rank)) : highest;
    }
    return highest;
}

static bool is_outranked(const struct adblock_reading *reading, const struct adblock_rule *rule)
{
    char key[KEY_BYTES];
    if (!json_object_size(reading->ranks))
        return false;
    json_int_t highest =
        MAX(json_integer_value(json_object_get(reading->ranks, exact_key(rule, key))),
            highest_above(reading->ranks, rule));
    return highest > rank_of(rule) && highest % 2 != rule->is_exception;
}

/* Moves on to a line that is no comment, and leaves it bare. */
static bool next_rule(const struct list_text *text, struct line_cursor *cursor)
{
    while (list_text_next(text, cursor)) {
        cursor->line = layout_bare_line(cursor->line);
        if (cursor->line.size && !strchr("!#[", *cursor->line.at))
            return true;
    }
    return false;
}

/* Much quicker than parsing the rule. */
static bool has_option(struct span line, unsigned option)
{
    const char *sign = memchr(line.at, '$', line.size);
    return sign && parse_options(span_after(line, (size_t)(sign + 1 - line.at))) & option;
}

static void find_cancelled(struct adblock_reading *reading)
{
    char key[KEY_BYTES];
    for (struct line_cursor cursor = {0}; next_rule(reading->feed->text, &cursor);) {
        if (!has_option(cursor.line, OPTION_BADFILTER))
            continue;
        struct adblock_rule rule = parse_rule(cursor.line);
        if (rule.kind != ENTRY_COMPLEX)
            json_object_set_new(reading->cancelled, rule_key(&rule, key), json_true());
    }
}

static void note_rank(const struct adblock_reading *reading, json_t *table,
                      const struct adblock_rule *rule)
{
    char key[KEY_BYTES];
    if (rule->kind == ENTRY_COMPLEX || is_cancelled(reading, rule))
        return;
    json_t *known =
        json_object_get(table, rule->is_exact ? exact_key(rule, key) : host_key(rule, key));
    if (!known || rank_of(rule) > json_integer_value(known))
        json_object_set_new(table, key, must(json_integer(rank_of(rule))));
}

static void find_ranks(struct adblock_reading *reading)
{
    bool has_exact = false;
    for (struct line_cursor cursor = {0}; next_rule(reading->feed->text, &cursor);) {
        if (!has_option(cursor.line, OPTION_IMPORTANT) && !span_starts(cursor.line, "@@"))
            continue;
        struct adblock_rule rule = parse_rule(cursor.line);
        has_exact |= rule.is_exact;
        if (rank_of(&rule))
            note_rank(reading, reading->ranks, &rule);
    }
    for (struct line_cursor cursor = {0}; has_exact && next_rule(reading->feed->text, &cursor);) {
        struct adblock_rule rule = parse_rule(cursor.line);
        if (!rule.is_exception)
            note_rank(reading, reading->blocks, &rule);
    }
}

/* In a list's table an exception takes the subdomains too, unless they have an entry. */
static int keep_subdomains_blocked(const struct adblock_reading *reading,
                                   const struct adblock_rule *exception, uint32_t number)
{
    char *host = text_format("*.%.*s", (int)exception->host.size, exception->host.at);
    struct adblock_rule block = {span_of(host), .kind = ENTRY_DOMAIN};
    json_int_t rank = highest_above(reading->blocks, &block);
    block.options = rank > 0 ? OPTION_IMPORTANT : 0;
    int result = rank < 0 || is_outranked(reading, &block) || !is_well_formed(&block)
                     ? 0
                     : feed_add_exactly(reading->feed, block.host, number, ENTRY_DOMAIN, NULL);
    free(host);
    return result;
}

static unsigned kind_of_rule(const struct adblock_reading *reading, const struct adblock_rule *rule)
{
    if (rule->kind == ENTRY_COMPLEX)
        return ENTRY_COMPLEX;
    /* A mistake stays in the list, to be refused with it. */
    if ((is_cancelled(reading, rule) || is_outranked(reading, rule)) && is_well_formed(rule))
        return ENTRY_RETIRED;
    if (!rule->is_exception)
        return rule->kind;
    /* No rule is wider than an address, so its exception has done all that it can. */
    return rule->kind == ENTRY_DOMAIN ? ENTRY_EXCEPTION : ENTRY_RETIRED;
}

int read_adblock(struct feed *feed, const struct layout *layout)
{
    struct adblock_reading reading = {feed, must(json_object()), must(json_object()),
                                      must(json_object())};
    find_cancelled(&reading);
    find_ranks(&reading);
    int result = 0;
    for (struct line_cursor cursor = layout->header; !result && next_rule(feed->text, &cursor);) {
        struct adblock_rule rule = parse_rule(cursor.line);
        unsigned kind = kind_of_rule(&reading, &rule);
        result = feed_add_exactly(feed, rule.host, cursor.number, kind, NULL);
        if (!result && kind == ENTRY_EXCEPTION && rule.is_exact)
            result = keep_subdomains_blocked(&reading, &rule, cursor.number);
    }
    json_decref(reading.cancelled);
    json_decref(reading.ranks);
    json_decref(reading.blocks);
    return result;
}
