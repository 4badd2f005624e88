#include "lists/feed/layouts.h"

#include <string.h>

/* Titles that may stand above a table's header. */
#define TITLES_MOST 4
/* Lines that may stand above dnsmasq's first domain. */
#define OPTIONS_MOST 32
/* Fewer may be a hosts file's, or IPsum's, which may part its columns with any blanks. */
#define COMMENTED_TAB_COLUMNS_LEAST 4

struct span layout_bare_line(struct span line)
{
    line = span_trim(line, " \t\f\v");
    while (line.size && strchr(",; \t", line.at[line.size - 1]))
        line.size--;
    bool is_cell = line.size > 1 && *line.at == '"' &&
                   memchr(line.at + 1, '"', line.size - 1) == line.at + line.size - 1;
    return is_cell || span_starts(line, "\"#") ? span_trim(line, "\" \t") : line;
}

/* A plain list's entry may have a comment after it, with any delimiter. */
static bool is_row(struct span line, struct span header, char delimiter)
{
    struct span cell = span_cut(&line, (char[]){delimiter, '\0'});
    bool is_bare = span_has(cell, ".") && !span_starts(cell, "\"");
    return line.at > cell.at + cell.size && !span_has(cell, " #") &&
           !(delimiter == ';' && is_bare &&
             (span_ends(cell, " ") || !table_count_columns(span_cut(&header, ";"), ';')));
}

/* `row` is the line after a header that is a comment; otherwise NULL. */
static bool detect_table(struct line_cursor header, const struct span *row, struct layout *layout)
{
    bool is_zeek = span_starts(span_trim(header.line, "\""), "#fields");
    if (is_zeek)
        span_cut(&header.line, "\t,;");
    unsigned most = 0;
    for (const char *each = ",;\t"; *each && header.line.size <= LIST_LINE_MAX_BYTES; each++) {
        unsigned count = table_count_columns(header.line, *each);
        unsigned least = !row || is_zeek ? 1 : *each == '\t' ? COMMENTED_TAB_COLUMNS_LEAST : 2;
        if (count <= most || count < least ||
            (row && !is_zeek && row->size && !is_row(*row, header.line, *each)))
            continue;
        most = count;
        *layout = (struct layout){is_zeek ? "a Zeek intel file" : "a table of indicators",
                                  read_table,
                                  count > 1,
                                  header,
                                  *each,
                                  !is_zeek || *each != '\t'};
    }
    return most;
}

/* Moves on to a line that is neither blank nor a comment. `comment` gets the last comment before it
 * that names columns; it may be NULL. */
static bool next_entry(const struct list_text *text, struct line_cursor *cursor,
                       struct line_cursor *comment)
{
    while (list_text_next(text, cursor)) {
        struct span line = layout_bare_line(cursor->line);
        if (line.size > LIST_LINE_MAX_BYTES || (line.size && !strchr("#;", *line.at)))
            return true;
        if (comment && line.size && *line.at == '#' &&
            detect_table(*cursor, &(struct span){0}, &(struct layout){0}))
            *comment = *cursor;
    }
    cursor->line = span_of("");
    return false;
}

static bool has_host_rule(const struct list_text *text)
{
    bool has = false;
    for (struct line_cursor cursor = {0}; !has && list_text_next(text, &cursor);)
        has = span_starts(cursor.line, "||") && span_has(cursor.line, "^");
    return has;
}

/* So many other options may come first. */
static bool is_dnsmasq(const struct list_text *text, struct line_cursor cursor, int others_most)
{
    for (int lines = 0; lines <= others_most && cursor.line.size; lines++) {
        struct span rest = layout_bare_line(cursor.line);
        struct span option = span_cut(&rest, "=");
        if (span_starts(rest, "/") &&
            (span_is(option, "local") || span_is(option, "address") || span_is(option, "server")))
            return true;
        if (span_has(option, ".") || span_has(option, " "))
            break;
        next_entry(text, &cursor, NULL);
    }
    return false;
}

static bool is_rpz(struct span line)
{
    if (span_starts(line, "$TTL") || span_starts(line, "$ORIGIN"))
        return true;
    line = span_cut(&line, "#;");
    span_cut(&line, " \t");
    bool is = false;
    for (int words = 0; words < 3 && (line = span_trim(line, " \t")).size; words++) {
        struct span word = span_cut(&line, " \t");
        is |= line.size && (span_is(word, "SOA") || span_is(word, "CNAME"));
    }
    return is;
}

/* It is the comment before a row, or a row itself, and may have titles above it. */
static void find_header(const struct list_text *text, struct line_cursor cursor,
                        struct line_cursor comment, struct layout *layout)
{
    for (int titles = 0; titles <= TITLES_MOST; titles++) {
        struct span line = layout_bare_line(cursor.line);
        struct span rest = line;
        struct span word = span_cut(&rest, " \t");
        bool is_entry = hosts_parse_address(word.at, word.size, &(struct address){0}) ||
                        (span_has(word, ".") &&
                         (!span_has(line, " ") || strchr("#;", *span_trim(rest, " \t").at)));
        if ((comment.number && detect_table(comment, &cursor.line, layout)) || !line.size ||
            detect_table(cursor, NULL, layout) || is_entry)
            return;
        comment.number = 0;
        next_entry(text, &cursor, &comment);
    }
}

/* `cursor` is at the first entry. */
static bool detect_blocklist(const struct list_text *text, struct line_cursor cursor,
                             struct layout *layout)
{
    struct span line = layout_bare_line(cursor.line);
    if (span_starts(line, "[Adblock") || span_starts(line, "!") || span_starts(line, "||") ||
        span_starts(line, "@@"))
        *layout = (struct layout){"an Adblock list", read_adblock,
                                  .is_distinct = *line.at == '[' || has_host_rule(text)};
    else if (is_dnsmasq(text, cursor, OPTIONS_MOST))
        *layout = (struct layout){"a dnsmasq list", read_dnsmasq,
                                  .is_distinct = is_dnsmasq(text, cursor, 0)};
    else if (is_rpz(line))
        *layout = (struct layout){"a response policy zone", read_rpz, .is_distinct = true};
    return layout->read != read_plain;
}

static void find_titled_blocklist(const struct list_text *text, struct line_cursor title,
                                  struct layout *layout)
{
    struct layout found = *layout;
    struct line_cursor first = title;
    if (!span_has(title.line, ".") && !span_has(title.line, "::") &&
        next_entry(text, &first, NULL) && detect_blocklist(text, first, &found) &&
        (found.is_distinct || found.read != read_adblock))
        *layout = (struct layout){found.name, found.read, .header = title};
}

void layout_detect(const struct list_text *text, struct layout *layout)
{
    struct line_cursor cursor = {0};
    struct line_cursor comment = {0};
    next_entry(text, &cursor, &comment);
    struct span line = layout_bare_line(cursor.line);
    struct span inside = span_trim((struct span){line.at, MIN(line.size, 64)}, "[ \t");
    *layout = (struct layout){"a plain list", .read = read_plain};
    if (span_starts(line, "{") ||
        (span_starts(line, "[") && (!inside.size || strchr("{]\"", *inside.at))))
        *layout = (struct layout){"a feed in JSON", read_json, .is_distinct = true};
    else if (!detect_blocklist(text, cursor, layout))
        find_header(text, cursor, comment, layout);
    if (layout->read == read_plain)
        find_titled_blocklist(text, cursor, layout);
}

static bool is_ids_rule(struct span line)
{
    struct span rest = line;
    struct span action = span_cut(&rest, " ");
    return (span_is(action, "alert") || span_is(action, "drop") || span_is(action, "pass") ||
            span_is(action, "reject")) &&
           (span_has(line, " -> ") || span_has(line, " <> ")) && span_has(line, "sid:");
}

int layout_refuse_others(const struct list_text *text, enum list_kind kind, struct error *error)
{
    struct line_cursor cursor = {0};
    next_entry(text, &cursor, NULL);
    struct span line = span_trim(cursor.line, " \t");
    /* A string may be a tag. */
    bool is_page = list_reads_payloads(kind)
                       ? (span_starts(line, "<!doctype html") || span_starts(line, "<html")) &&
                             strcasestr(text->data, "</html>")
                       : span_starts(line, "<");
    if (is_page)
        return fail_usage(error,
                          "%s is an HTML or XML page, not a list; its download may have failed",
                          text->path);
    if (is_ids_rule(line))
        return fail_usage(error,
                          "%s has rules for Suricata or Snort, which gpucap does not read; list "
                          "their content values as strings, and their pcre values as regexes",
                          text->path);
    if ((span_starts(line, "rule ") || span_starts(line, "import \"")) &&
        strstr(text->data, "condition:"))
        return fail_usage(error,
                          "%s has YARA rules, which gpucap does not read; list their text as "
                          "strings or regexes",
                          text->path);
    return 0;
}
