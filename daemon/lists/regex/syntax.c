#include "lists/regex/syntax.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyz"
#define FLAG_LETTERS "imsx"
#define CHARACTER_MAX_BYTES 4

#define AT_START CONTEXTS_BEFORE(SIDE_EDGE)
#define AT_END CONTEXTS_AFTER(SIDE_EDGE)
#define AT_LAST_LINES_END (AT_END | CONTEXTS_AFTER(SIDE_LAST_NEWLINE))
#define AT_WORD_BOUNDARY (CONTEXTS_BEFORE(SIDE_WORD) ^ CONTEXTS_AFTER(SIDE_WORD))

/* In the order of FLAG_LETTERS. */
enum flag {
    FLAG_CASELESS = 1,
    FLAG_MULTILINE = 2,
    FLAG_DOTALL = 4,
    FLAG_EXTENDED = 8,
};

struct parser {
    const char *at;
    void **known;
    struct node *unused; /* no character makes more than two nodes */
    unsigned flags;
    unsigned depth;
    bool is_quoting;
    bool is_utf8;
    bool is_unicode; /* so only ASCII literals are followed */
    const char *failure;
};

static void give_up(struct parser *parser, const char *failure)
{
    parser->failure = parser->failure ? parser->failure : failure;
    parser->is_quoting = false;
    parser->at = "";
}

static void lose_track(struct parser *parser)
{
    give_up(parser, "it has rare syntax");
}

static bool take(struct parser *parser, const char *text)
{
    bool there = strncmp(parser->at, text, strlen(text)) == 0;
    parser->at += there ? strlen(text) : 0;
    return there;
}

static void skip_past(struct parser *parser, char last)
{
    const char *end = strchr(parser->at, last);
    if (end)
        parser->at = end + 1;
    else
        lose_track(parser);
}

/* Steps over what takes no part in matching, and may even lie between an atom and its count. */
static void skip_marks(struct parser *parser)
{
    for (;;) {
        bool is_extended = !parser->is_quoting && parser->flags & FLAG_EXTENDED;
        if (take(parser, "\\E"))
            parser->is_quoting = false;
        else if (!parser->is_quoting && take(parser, "\\Q"))
            parser->is_quoting = true;
        else if (!parser->is_quoting && take(parser, "(?#"))
            skip_past(parser, ')');
        else if (is_extended && isspace((uint8_t)*parser->at))
            parser->at++;
        else if (is_extended && *parser->at == '#')
            parser->at += strcspn(parser->at, "\n");
        else
            return;
    }
}

static struct node *add_node(struct parser *parser, struct node node)
{
    *parser->unused = node;
    return parser->unused++;
}

static struct node *add_assertion(struct parser *parser, uint32_t contexts)
{
    return add_node(parser, (struct node){NODE_ASSERTION, .contexts = contexts});
}

static struct node *add_byte(struct parser *parser, struct byte_class set)
{
    return add_node(parser, (struct node){NODE_BYTE, set, .least_bytes = 1, .most_bytes = 1});
}

static struct node *add_repeat(struct parser *parser, const struct node *child, uint32_t least,
                               uint32_t most)
{
    return add_node(parser, (struct node){NODE_REPEAT, .least = least, most,
                                          bytes_product(child->least_bytes, least),
                                          bytes_product(child->most_bytes, most), child});
}

/* These two return the size of the atom that the text starts with, or 0 if that is in doubt. */
static size_t escape_size(const char *text)
{
    size_t octal = strspn(text + 1, "01234567");
    if (!text[1])
        return 0;
    if (strchr("xopP", text[1]) && text[2] == '{')
        return strchr(text, '}') ? strcspn(text, "}") + 1 : 0;
    if (text[1] == 'x')
        return 2 + MIN(strspn(text + 2, DIGITS "abcdefABCDEF"), 2);
    if (text[1] == '0' || octal >= 3)
        return 1 + MIN(octal, 3);
    if (strchr("cpP", text[1]))
        return text[2] ? 3 : 0;
    return isdigit((uint8_t)text[1]) ? 0 : 2;
}

static size_t bracket_size(const char *text)
{
    const char *at = text + 1 + (text[1] == '^');
    for (at += *at == ']'; *at != ']'; at++) {
        if (at[0] == '\\' && at[1] == 'Q') {
            if (!(at = strstr(at + 2, "\\E")))
                return 0;
            at++;
        } else if (at[0] == '\\') {
            at += at[1] == 'c' && at[2] ? 2 : 1;
        } else if (at[0] == '[' && at[1] == ':') {
            const char *name_end = at + 2 + strspn(at + 2, "^" LETTERS);
            at = strncmp(name_end, ":]", 2) == 0 ? name_end + 1 : at;
        }
        if (!*at)
            return 0;
    }
    return (size_t)(at + 1 - text);
}

static uint32_t read_number(const char **at)
{
    unsigned long number = strtoul(*at, (char **)at, 10);
    return (uint32_t)MIN(number, UNBOUNDED - 1);
}

static bool read_count(struct parser *parser, uint32_t *least, uint32_t *most)
{
    const char *at = parser->at;
    if (*at && strchr("*+?", *at)) {
        *least = *at == '+';
        *most = *at == '?' ? 1 : UNBOUNDED;
    } else if (*at++ == '{' && isdigit((uint8_t)*at)) {
        *least = *most = read_number(&at);
        if (*at == ',')
            *most = isdigit((uint8_t) * ++at) ? read_number(&at) : UNBOUNDED;
        if (*at != '}')
            return false;
    } else {
        return false;
    }
    parser->at = at + 1;
    take(parser, "?");
    if (*least > *most)
        lose_track(parser);
    return true;
}

/* Reads the letters of "(?i)" or "(?i:". */
static void read_flags(struct parser *parser)
{
    for (bool on = true; *parser->at && strchr(FLAG_LETTERS "-", *parser->at); parser->at++) {
        unsigned flag = 1u << strcspn(FLAG_LETTERS, (char[]){*parser->at, '\0'});
        on &= *parser->at != '-';
        parser->flags = on ? parser->flags | flag : parser->flags & ~flag;
    }
}

/* "(?i)" lasts until the end of its group. */
static bool take_setting(struct parser *parser)
{
    if (strncmp(parser->at, "(?", 2) != 0 ||
        parser->at[2 + strspn(parser->at + 2, FLAG_LETTERS "-")] != ')')
        return false;
    parser->at += 2;
    read_flags(parser);
    parser->at++;
    return true;
}

static struct node *read_choice(struct parser *parser);

static struct node *read_group(struct parser *parser)
{
    unsigned flags = parser->flags;
    if (take(parser, "?P<") || take(parser, "?<")) {
        skip_past(parser, '>');
    } else if (take(parser, "?'")) {
        skip_past(parser, '\'');
    } else if (take(parser, "?")) {
        read_flags(parser);
        if (!take(parser, ":"))
            lose_track(parser);
    }
    if (++parser->depth > GROUP_DEPTH_MOST)
        give_up(parser, "its groups nest more than " TEXT_OF(GROUP_DEPTH_MOST) " deep");
    struct node *choice = read_choice(parser);
    parser->depth--;
    parser->flags = flags;
    if (!take(parser, ")"))
        lose_track(parser);
    return choice;
}

/* In Unicode, K and S each have a third case. */
static bool is_ascii_literal(const struct parser *parser, const struct byte_class *set)
{
    int byte = class_only_byte(set);
    return byte > 0 && byte < 0x80 && !(parser->flags & FLAG_CASELESS && strchr("kKsS", byte));
}

static struct node *read_byte(struct parser *parser)
{
    const char *at = parser->at;
    bool is_caseless = parser->flags & FLAG_CASELESS;
    bool is_plain = parser->is_quoting || !strchr("\\[.", *at);
    size_t size = is_plain || *at == '.' ? 1 : *at == '[' ? bracket_size(at) : escape_size(at);
    struct byte_class set =
        is_plain ? class_of_byte((uint8_t)*at) : class_of_dot(parser->flags & FLAG_DOTALL);
    bool is_known =
        is_plain || *at == '.' ||
        (size && class_of_atom(parser->known, at, size, is_caseless && !parser->is_unicode, &set));
    parser->at += size;
    while (parser->is_utf8 && (*parser->at & 0xc0) == 0x80)
        parser->at++;
    if (!size || (!is_known && !parser->is_unicode))
        lose_track(parser);
    bool is_class = !is_plain && (*at != '\\' || tolower((uint8_t)at[1]) == 'p');
    if (parser->is_unicode && (!is_known || is_class || !is_ascii_literal(parser, &set)))
        return add_repeat(parser, add_byte(parser, class_of_dot(true)), 1, CHARACTER_MAX_BYTES);
    return add_byte(parser,
                    is_caseless && (is_plain || parser->is_unicode) ? class_caseless(&set) : set);
}

/* Returns the contexts in which it holds, or 0 if there is no assertion. */
static uint32_t take_assertion(struct parser *parser)
{
    uint32_t by_line = parser->flags & FLAG_MULTILINE ? ALL_CONTEXTS : 0;
    uint32_t unknown = parser->is_unicode ? ALL_CONTEXTS : 0;
    const struct {
        const char *text;
        uint32_t contexts;
    } assertions[] = {
        {"^", AT_START | (by_line & CONTEXTS_BEFORE(SIDE_NEWLINE) & ~AT_END)},
        {"$", AT_LAST_LINES_END | (by_line & CONTEXTS_AFTER(SIDE_NEWLINE))},
        {"\\A", AT_START},
        {"\\Z", AT_LAST_LINES_END},
        {"\\z", AT_END},
        {"\\b", AT_WORD_BOUNDARY | unknown},
        {"\\B", (ALL_CONTEXTS ^ AT_WORD_BOUNDARY) | unknown},
    };
    for (size_t i = 0; i < COUNT_OF(assertions); i++)
        if (take(parser, assertions[i].text))
            return assertions[i].contexts;
    return 0;
}

static struct node *read_piece(struct parser *parser)
{
    uint32_t least;
    uint32_t most;
    if (!parser->is_quoting) {
        uint32_t contexts = take_setting(parser) ? ALL_CONTEXTS : take_assertion(parser);
        /* A count that follows no atom */
        if (!contexts && read_count(parser, &least, &most)) {
            lose_track(parser);
            contexts = ALL_CONTEXTS;
        }
        if (contexts)
            return add_assertion(parser, contexts);
    }
    struct node *atom =
        !parser->is_quoting && take(parser, "(") ? read_group(parser) : read_byte(parser);
    skip_marks(parser);
    return !parser->is_quoting && read_count(parser, &least, &most)
               ? add_repeat(parser, atom, least, most)
               : atom;
}

static struct node *read_sequence(struct parser *parser)
{
    struct node *sequence = add_node(parser, (struct node){.kind = NODE_SEQUENCE});
    const struct node **link = &sequence->child;
    for (skip_marks(parser); *parser->at && (parser->is_quoting || !strchr("|)", *parser->at));
         skip_marks(parser)) {
        struct node *piece = read_piece(parser);
        sequence->least_bytes = bytes_sum(sequence->least_bytes, piece->least_bytes);
        sequence->most_bytes = bytes_sum(sequence->most_bytes, piece->most_bytes);
        *link = piece;
        link = &piece->next;
    }
    return sequence;
}

static struct node *read_choice(struct parser *parser)
{
    struct node *choice = add_node(parser, (struct node){NODE_CHOICE, .least_bytes = UNBOUNDED});
    const struct node **link = &choice->child;
    do {
        struct node *branch = read_sequence(parser);
        choice->least_bytes = MIN(choice->least_bytes, branch->least_bytes);
        choice->most_bytes = MAX(choice->most_bytes, branch->most_bytes);
        *link = branch;
        link = &branch->next;
    } while (take(parser, "|"));
    return choice;
}

struct tree syntax_parse(const char *regex, bool nocase, void **known)
{
    struct node *nodes = must(malloc((2 * strlen(regex) + 2) * sizeof *nodes));
    struct parser parser = {regex, known, nodes, .flags = nocase ? FLAG_CASELESS : 0};
    for (;; parser.is_unicode = true) {
        if (take(&parser, "(*UTF8)") || take(&parser, "(*UTF)"))
            parser.is_utf8 = true;
        else if (!take(&parser, "(*UCP)"))
            break;
    }
    read_choice(&parser);
    if (*parser.at)
        lose_track(&parser);
    if (!parser.failure)
        return (struct tree){nodes, parser.is_unicode ? "it is for Unicode text" : NULL};
    *nodes = (struct node){NODE_ASSERTION, .contexts = ALL_CONTEXTS};
    return (struct tree){nodes, parser.failure};
}
