#include "lists/feed/stix_pattern.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define DEPTH_MOST 32
#define BLANKS " \t\r\n"

/* One alternative. With ENTRY_ANY it says nothing that narrows a match, or only a port. */
struct term {
    unsigned kind;
    struct span value; /* as it is written, with its escapes */
    struct span port;
    char side;      /* of a connection's address or port: 's' or 'd'; or 0 */
    bool is_remark; /* it only says more of an object of its type that it is joined to */
    struct span type;
};

struct parser {
    const char *at;
    const char *complaint;
    struct term *terms;
    size_t count;
};

static const struct {
    const char *path; /* without any quotes */
    unsigned kind;
} paths[] = {
    {"ipv4-addr:value", ENTRY_ADDRESS},
    {"ipv6-addr:value", ENTRY_ADDRESS},
    {"domain-name:value", ENTRY_DOMAIN},
    {"hostname:value", ENTRY_DOMAIN},
    {"x-opencti-hostname:value", ENTRY_DOMAIN},
    {"url:value", ENTRY_URL},
    {"x509-certificate:hashes.sha-1", ENTRY_CERTIFICATE},
    {"x509-certificate:hashes.sha1", ENTRY_CERTIFICATE},
    {"network-traffic:dst_ref.value", ENTRY_DOMAIN},
    {"network-traffic:src_ref.value", ENTRY_DOMAIN},
    {"network-traffic:dst_port", ENTRY_ANY},
    {"network-traffic:src_port", ENTRY_ANY},
    {"network-traffic:dst_ref.type", ENTRY_ANY},
    {"network-traffic:src_ref.type", ENTRY_ANY},
    {"network-traffic:protocols[*]", ENTRY_ANY},
    {"network-traffic:protocols[0]", ENTRY_ANY},
};

static void push(struct parser *parser, struct term term)
{
    if (powerof2(parser->count))
        parser->terms = must(reallocarray(parser->terms, MAX(2 * parser->count, 1), sizeof term));
    parser->terms[parser->count++] = term;
}

static void complain(struct parser *parser, const char *complaint)
{
    parser->complaint = parser->complaint ? parser->complaint : complaint;
    parser->at = "";
}

/* Takes a sign or a word if it comes next. */
static bool accept(struct parser *parser, const char *token)
{
    size_t size = strlen(token);
    parser->at += strspn(parser->at, BLANKS);
    if (strncasecmp(parser->at, token, size) != 0 ||
        (isalpha((unsigned char)*token) &&
         (isalnum((unsigned char)parser->at[size]) || parser->at[size] == '-')))
        return false;
    parser->at += size;
    return true;
}

static void expect(struct parser *parser, const char *token)
{
    if (!accept(parser, token))
        complain(parser, "is a STIX pattern with a bracket that is not closed");
}

/* A string, perhaps with a letter before it, or else a number or a word. */
static struct span take_literal(struct parser *parser)
{
    const char *start = parser->at + strspn(parser->at, BLANKS);
    const char *end = start + strcspn(start, BLANKS "'(),[]");
    parser->at = end;
    if (*end == '\'') {
        for (start = ++end; *end && *end != '\''; end++)
            end += *end == '\\' && end[1];
        parser->at = end + (*end != '\0');
    }
    if (!*end || parser->at == start)
        complain(parser, "is a STIX pattern that lacks a value, or its end");
    return (struct span){start, (size_t)(end - start)};
}

static struct term take_path(struct parser *parser, bool *is_port)
{
    char path[64];
    size_t size = 0;
    bool is_quoted = false;
    parser->at += strspn(parser->at, BLANKS);
    struct span type = {parser->at, strcspn(parser->at, ":" BLANKS)};
    for (; *parser->at && (is_quoted || !strchr(BLANKS "=<>!", *parser->at)); parser->at++) {
        is_quoted ^= *parser->at == '\'';
        if (!strchr("'\"", *parser->at) && size < sizeof path - 1)
            path[size++] = *parser->at;
    }
    path[size] = '\0';
    if (!strchr(path, ':'))
        complain(parser, "is not a STIX pattern, such as [domain-name:value = 'a.example']");
    *is_port = span_ends(span_of(path), "_port");
    struct term term = {.kind =
                            strncasecmp(path, "file:hashes", 11) ? ENTRY_OTHER : ENTRY_FILE_HASH};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        term.kind = strcasecmp(path, paths[i].path) ? term.kind : paths[i].kind;
    term.type = type;
    term.side = (char)(strcasestr(path, ":dst_") ? 'd' : strcasestr(path, ":src_") ? 's' : 0);
    term.is_remark = strcasestr(path, ":resolves_to_refs[") || strcasestr(path, ":x_misp_");
    term.kind = term.is_remark ? ENTRY_COMPLEX : term.kind;
    return term;
}

static void take_comparison(struct parser *parser)
{
    static const char *const others[] = {"!=", "<=",   ">=",      "<",
                                         ">",  "LIKE", "MATCHES", "ISSUPERSET"};
    bool is_port;
    bool is_bare = accept(parser, "EXISTS");
    struct term term = take_path(parser, &is_port);
    bool is_exact = !is_bare && !accept(parser, "NOT");
    bool is_set = accept(parser, "IN");
    if (!is_bare && !is_set && !accept(parser, "=") && !accept(parser, "ISSUBSET")) {
        size_t i = 0;
        while (i < COUNT_OF(others) && !accept(parser, others[i]))
            i++;
        if (i == COUNT_OF(others))
            complain(parser, "is a STIX pattern with an unknown comparison");
        is_exact = false;
    }
    term.kind = is_exact ? term.kind : ENTRY_COMPLEX;
    term.is_remark &= is_exact;
    if (is_set)
        expect(parser, "(");
    do {
        if (!is_bare)
            *(is_port ? &term.port : &term.value) = take_literal(parser);
        push(parser, term);
    } while (is_set && accept(parser, ","));
    if (is_set)
        expect(parser, ")");
}

/* Only an address and its port, not on opposite sides of a connection, make one indicator. */
static struct term join(struct term one, struct term other)
{
    if ((one.is_remark || other.is_remark) && one.type.size && one.type.size == other.type.size &&
        memcmp(one.type.at, other.type.at, one.type.size) == 0)
        return one.is_remark ? other : one;
    one.is_remark = other.is_remark = false;
    if (one.kind == ENTRY_ANY) {
        struct term swapped = one;
        one = other;
        other = swapped;
    }
    if (one.kind >= ENTRY_KINDS && one.kind == other.kind)
        return one;
    bool fits = other.kind == ENTRY_ANY &&
                (one.side || one.kind == ENTRY_ANY || one.kind == ENTRY_ADDRESS) &&
                (!other.port.size || (!one.port.size && (!one.side || one.side == other.side)));
    one.kind = fits ? one.kind : ENTRY_COMPLEX;
    one.port = other.port.size ? other.port : one.port;
    one.side = (char)(one.side ? one.side : other.side);
    return one;
}

/* Makes the terms from `first` on into one that is left out. */
static void give_up(struct parser *parser, size_t first)
{
    parser->count = first;
    push(parser, (struct term){.kind = ENTRY_COMPLEX});
}

static void take_alternatives(struct parser *parser, unsigned depth);

static void take_operand(struct parser *parser, unsigned depth)
{
    size_t first = parser->count;
    const char *end = accept(parser, "(") ? ")" : accept(parser, "[") ? "]" : NULL;
    if (end && depth == DEPTH_MOST)
        complain(parser,
                 "is a STIX pattern with more than " TEXT_OF(DEPTH_MOST) " levels of brackets");
    if (!end || parser->complaint) {
        take_comparison(parser);
        return;
    }
    take_alternatives(parser, depth + 1);
    expect(parser, end);
    /* Each has a value and a word after it; or for START, a second value too. */
    for (bool is_span; (is_span = accept(parser, "START")) || accept(parser, "WITHIN") ||
                       accept(parser, "REPEATS");) {
        take_literal(parser);
        if (!accept(parser, "STOP") && !accept(parser, "SECONDS") && !accept(parser, "TIMES"))
            complain(parser, "is a STIX pattern with an unfinished qualifier");
        if (is_span)
            take_literal(parser);
        give_up(parser, first);
    }
}

static void take_alternatives(struct parser *parser, unsigned depth)
{
    do {
        size_t first = parser->count;
        take_operand(parser, depth);
        for (bool is_and; (is_and = accept(parser, "AND")) || accept(parser, "FOLLOWEDBY");) {
            size_t second = parser->count;
            take_operand(parser, depth);
            /* One side may still have several values. */
            bool is_first_single = second - first == 1;
            if (!is_and || (!is_first_single && parser->count - second > 1)) {
                give_up(parser, first);
                continue;
            }
            struct term single = parser->terms[is_first_single ? first : second];
            for (size_t i = first; i < parser->count - 1; i++)
                parser->terms[i] = join(single, parser->terms[i + is_first_single]);
            parser->count--;
        }
    } while (accept(parser, "OR"));
}

static int add_term(struct feed *feed, struct term term, uint32_t number,
                    const struct context *context)
{
    char *value = must(malloc(term.value.size + 1));
    size_t size = 0;
    for (size_t i = 0; i < term.value.size; i++) {
        i += term.value.at[i] == '\\' && i + 1 < term.value.size;
        value[size++] = term.value.at[i];
    }
    struct span text = {value, size};
    bool is_endpoint = (term.kind == ENTRY_DOMAIN || term.kind == ENTRY_ADDRESS) &&
                       term.port.size && size <= DOMAIN_MAX_BYTES &&
                       entry_guess(text) == ENTRY_ADDRESS;
    bool is_complex = term.kind == ENTRY_ANY || (term.port.size && term.kind < ENTRY_KINDS);
    int result =
        is_endpoint ? feed_add_endpoint(feed, text, term.port, number, context)
                    : feed_add(feed, text, number, is_complex ? ENTRY_COMPLEX : term.kind, context);
    free(value);
    return result;
}

int stix_add_pattern(struct feed *feed, const char *pattern, uint32_t number,
                     const struct context *context)
{
    struct parser parser = {.at = pattern};
    if (strlen(pattern) > LIST_LINE_MAX_BYTES)
        complain(&parser, "is longer than the limit of 65536 bytes");
    take_alternatives(&parser, 0);
    if (parser.at[strspn(parser.at, BLANKS)])
        complain(&parser, "is a STIX pattern with something after its end");
    int result =
        parser.complaint ? feed_refuse(feed, number, span_of(pattern), parser.complaint) : 0;
    for (size_t i = 0; i < parser.count && !result; i++)
        result = add_term(feed, parser.terms[i], number, context);
    free(parser.terms);
    return result;
}
