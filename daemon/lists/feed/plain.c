/* One entry a line, with comments: lists of one kind or of several, hosts files, and columns. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "lists/feed/layouts.h"

/* A list of addresses or domains takes a line of another kind for a mistake, unless the file has so
 * many other kinds that it is plainly a mixed one. */
#define MIXED_KINDS_LEAST 2

/* Each may be part of a URL, or end its cell in a table that has no header. */
#define DELIMITERS ",;|"
#define URL_ENDS_MOST 8
/* Where fewer than one line in so many could have further cells, the file is no table. */
#define RARE_DOUBT 10

struct strangers {
    uint32_t kinds;
    unsigned first_kind;
    struct line_cursor first;
};

struct plain_reading {
    struct strangers strangers;
    size_t delimiter_counts[sizeof DELIMITERS - 1]; /* the fewest that any entry has */
    bool has_columns[sizeof DELIMITERS - 1]; /* entries that are no URLs, or most, show cells */
    uint32_t doubt_count; /* of lines that are a URL both with and without their end */
    struct line_cursor first_doubt;
    bool has_only_urls;                    /* as the comment above its entries says */
    bool has_no_empty_cells;               /* so a delimiter at the end of a URL is part of it */
    uint32_t bare_url_count;               /* of those with no scheme */
    struct line_cursor first_loose_prefix; /* it has host bits, so it could be such a URL too */
};

/* A spreadsheet may part a range's or a netmask's columns so. */
static bool parts_columns(struct span line, size_t at)
{
    struct span rest = {line.at + at + 1, line.size - at - 1};
    struct span cell = span_cut(&rest, ";");
    return hosts_parse_address(cell.at, cell.size, &(struct address){0}) &&
           (hosts_parse_address(line.at, at, &(struct address){0}) || span_starts(cell, "255.") ||
            (rest.size && isdigit((unsigned char)*rest.at)));
}

/* Whether what follows a slash is a prefix length or a netmask, and not a URL's path. */
static bool is_prefix_length(const char *text)
{
    size_t size = strspn(text, "0123456789.");
    return *text == ' ' || (size && strchr(" \t\r\n#;,-\"", text[size]));
}

/* A URL has both signs of its own, and Adblock's `example.com##.banner` is no entry with a comment.
 */
static struct span cut_comment(struct span line)
{
    bool is_url = false;
    for (size_t i = 0; i < line.size; i++) {
        const char *at = line.at + i;
        bool is_joined = i && !isspace((unsigned char)at[-1]);
        is_url = is_joined && (is_url || (*at == '/' && !is_prefix_length(at + 1)));
        if ((*at == '#' && is_joined && (at[1] == '#' || at[1] == '@')) ||
            (*at == ';' && i && parts_columns(line, i)))
            break;
        if ((*at == '#' || *at == ';') && !is_url)
            line.size = i;
    }
    return layout_bare_line(line);
}

/* A line of a hosts file has names, and may have an address that means something. */
static int add_hosts_line(struct feed *feed, struct span line, uint32_t number, bool *is_hosts)
{
    char text[LIST_LINE_MAX_BYTES + 1];
    struct address address;
    hosts_normalise(line, text);
    char *names = hosts_file_names(text, &address);
    /* Where the name belongs, a blocklist may have an address, and a table the same one again. */
    struct address named;
    *is_hosts =
        names && hosts_parse_address(names, strlen(names), &named) &&
        (address.value ? named.value == address.value
                       : feed->list != LIST_ADDRESSES && named.value >> (named.bits - 8) != 255);
    if (*is_hosts)
        return named.value ? feed_add_exactly(feed, span_of(names), number, ENTRY_ADDRESS, NULL)
                           : 0;
    *is_hosts = names && !hosts_has_columns(names);
    if (!*is_hosts)
        return 0;
    if (feed_count(feed, number))
        return -1;
    feed->taken++;
    bool has_address = feed->list == LIST_ADDRESSES ||
                       (feed->list == LIST_INDICATORS && !hosts_file_blocks(address, names) &&
                        !hosts_file_owns(hosts_next_word(&names)));
    if (has_address && lines_add(feed->lines, line, number, ENTRY_ADDRESS, NULL, feed->error))
        return -1;
    return feed->list == LIST_ADDRESSES
               ? 0
               : lines_add(feed->lines, line, number, ENTRY_DOMAIN, NULL, feed->error);
}

static bool is_title(const struct feed *feed, struct span line, struct line_cursor cursor)
{
    bool has_more = false;
    while (!has_more && list_text_next(feed->text, &cursor))
        has_more = cut_comment(cursor.line).size;
    return has_more && !span_has(line, ".") && !span_has(line, ":") && !span_has(line, "/") &&
           entry_guess(line) == ENTRY_DOMAIN && (span_has(line, " ") || feed->list != LIST_DOMAINS);
}

/* Most lines of a list are a bare name or IPv4 address, which needs no closer look. */
static bool is_plainly(struct span line, unsigned kind)
{
    bool has_dot = false;
    for (size_t i = 0; i < line.size; i++) {
        char byte = line.at[i];
        has_dot |= byte == '.';
        if (byte != '.' && (byte < '0' || byte > '9') &&
            (kind == ENTRY_ADDRESS || ((byte < 'a' || byte > 'z') && byte != '-')))
            return false;
    }
    return has_dot && (kind == ENTRY_ADDRESS || line.at[line.size - 1] >= 'a');
}

static size_t count_byte(struct span text, char byte)
{
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++)
        count += text.at[i] == byte;
    return count;
}

/* One entry shows no table, and neither does a line in quotes. Empty cells count. */
static size_t count_delimiters(const struct list_text *text, char delimiter, bool *has_columns)
{
    size_t fewest = SIZE_MAX;
    size_t entry_count = 0;
    for (struct line_cursor cursor = {0}; fewest && list_text_next(text, &cursor);) {
        struct span entry = cut_comment(layout_bare_line(cursor.line));
        bool may_be_title = !entry_count && !span_has(entry, ".") && !span_has(entry, ":");
        if (!entry.size || may_be_title)
            continue;
        const char *end = entry.at + entry.size;
        entry.size += strspn(end, ",;");
        fewest = *end == '"' ? 0 : MIN(fewest, count_byte(entry, delimiter));
        *has_columns |= span_has(entry, " ") || entry_guess(entry) != ENTRY_URL;
        entry_count++;
    }
    return entry_count > 1 ? fewest : 0;
}

/* Whether what follows a delimiter looks more like a cell than like the rest of the URL. */
static bool looks_like_cell(struct span url, struct span rest)
{
    const char *slash = memrchr(url.at, '/', url.size);
    struct span word = span_cut(&(struct span){rest.at, rest.size}, "/?=&.");
    if (span_starts(rest, " ") || span_starts(rest, "\""))
        return true;
    if (span_has(rest, "="))
        return false;
    if (span_has(url, "?"))
        return rest.size && isalpha((unsigned char)*rest.at);
    return word.size == rest.size ||
           (slash && span_has(span_after(url, (size_t)(slash - url.at)), "."));
}

static bool is_url(struct span text)
{
    uint8_t key[ENTRY_KEY_MAX_BYTES];
    return !span_has(text, " ") && entry_guess(text) == ENTRY_URL &&
           !entry_parse(text, ENTRY_URL, key, &(uint32_t){0});
}

/* The URL that the line has if the rest is further cells; or nothing. */
static struct span first_cell(struct span line, const struct plain_reading *reading, bool *is_sure)
{
    struct span found = {0};
    size_t tries = 0;
    for (size_t kind = 0; DELIMITERS[kind]; kind++) {
        size_t left = count_byte(line, DELIMITERS[kind]);
        /* Empty cells have been cut off, but still follow it. */
        size_t empty = strspn(line.at + line.size, (char[]){DELIMITERS[kind], '\0'});
        for (size_t at = 0; left; at++) {
            if (line.at[at] != DELIMITERS[kind])
                continue;
            struct span url = span_trim((struct span){line.at, at}, " ");
            bool fits_table = left-- + empty == reading->delimiter_counts[kind];
            if (!fits_table && (found.size || tries++ >= URL_ENDS_MOST))
                continue;
            bool is_cell = looks_like_cell(url, span_after(line, at + 1));
            if (!(fits_table || is_cell) || !is_url(url))
                continue;
            found = url;
            if ((*is_sure = fits_table && (is_cell || reading->has_columns[kind])))
                return found;
        }
    }
    return found;
}

/* Every entry has that delimiter. */
static bool is_mostly_cells(const struct list_text *text, const struct plain_reading *reading,
                            char delimiter)
{
    ptrdiff_t lead = 0;
    for (struct line_cursor cursor = {0}; list_text_next(text, &cursor);) {
        struct span line = cut_comment(layout_bare_line(cursor.line));
        bool is_sure = false;
        struct span url = first_cell(line, reading, &is_sure);
        lead += is_sure && url.at[url.size] == delimiter ? 1 : -(line.size != 0);
    }
    return lead > 0;
}

/* A spreadsheet or a script leaves a delimiter after most URLs, or after none. */
static bool few_end_in_delimiter(const struct list_text *text)
{
    size_t count = 0;
    size_t ending_count = 0;
    for (struct line_cursor cursor = {0}; list_text_next(text, &cursor);) {
        if (!span_has(cursor.line, "/") || is_one_of(*cursor.line.at, "#;"))
            continue;
        count++;
        ending_count += span_ends(cursor.line, ",") || span_ends(cursor.line, ";");
    }
    return ending_count <= count / RARE_DOUBT;
}

static struct span whole_url(struct span url, const struct plain_reading *reading)
{
    size_t size = url.size + strspn(url.at + url.size, ",;");
    const char *slash = memrchr(url.at, '/', url.size);
    bool has_path = slash && !span_ends((struct span){url.at, (size_t)(slash - url.at)}, ":/");
    if ((reading->has_only_urls || reading->has_no_empty_cells) && strchr("\r\n", url.at[size]) &&
        has_path)
        url.size = size;
    return url;
}

static int add_url(struct feed *feed, struct line_cursor cursor, struct plain_reading *reading)
{
    bool is_sure = false;
    reading->bare_url_count += !span_has(cursor.line, "//");
    if (reading->has_only_urls && !span_has(cursor.line, " "))
        return feed_add_exactly(feed, whole_url(cursor.line, reading), cursor.number, ENTRY_URL,
                                NULL);
    struct span url = first_cell(cursor.line, reading, &is_sure);
    if (!url.size && span_has(cursor.line, " "))
        return feed_refuse(feed, cursor.number, cursor.line,
                           "has more than a URL; write a space in one as %20");
    bool is_in_doubt = url.size && !is_sure && is_url(cursor.line);
    if (is_in_doubt && !reading->doubt_count++)
        reading->first_doubt = cursor;
    return feed_add_exactly(feed, url.size && !is_in_doubt ? url : whole_url(cursor.line, reading),
                            cursor.number, ENTRY_URL, NULL);
}

static int settle_doubts(struct feed *feed, const struct plain_reading *reading, uint32_t count)
{
    struct line_cursor first = reading->first_loose_prefix;
    if (first.number && ((reading->has_only_urls && feed->list == LIST_INDICATORS) ||
                         reading->bare_url_count >= (count + 1) / 2))
        return feed_refuse(feed, first.number, first.line,
                           "may be a prefix or a URL; put http:// before a URL, and write a prefix "
                           "without host bits");
    first = reading->first_doubt;
    if (reading->doubt_count && reading->doubt_count >= count / RARE_DOUBT)
        return feed_refuse(feed, first.number, first.line,
                           "may be one URL, or a URL and further columns; add a header such as "
                           "url,malware, or write the sign as an escape such as %2C");
    if (reading->doubt_count)
        log_info("%s:%u is read as one URL, since the file is no table", feed->text->path,
                 first.number);
    return 0;
}

static bool is_loose_prefix(struct span line)
{
    char plain[LIST_LINE_MAX_BYTES + 1];
    if (!span_has(line, "/"))
        return false;
    hosts_normalise(line, plain);
    struct span length = span_of(plain);
    struct span first = span_cut(&length, "/");
    struct address address;
    if (!length.size || !hosts_parse_address(first.at, first.size, &address) || address.bits != 32)
        return false;
    unsigned long bits = strtoul(length.at, NULL, 10);
    return !span_has(length, ".") &&
           (bits > address.bits || address.value & address_ones(address.bits - (unsigned)bits));
}

static int add_line(struct feed *feed, struct line_cursor cursor, struct plain_reading *reading)
{
    struct strangers *strangers = &reading->strangers;
    uint8_t key[ENTRY_KEY_MAX_BYTES];
    unsigned own = feed->list == LIST_ADDRESSES ? ENTRY_ADDRESS : ENTRY_DOMAIN;
    if (is_plainly(cursor.line, own))
        return feed_add_exactly(feed, cursor.line, cursor.number, own, NULL);
    unsigned kind = entry_guess(cursor.line);
    bool is_hosts = false;
    if (kind == ENTRY_ADDRESS && add_hosts_line(feed, cursor.line, cursor.number, &is_hosts))
        return -1;
    if (is_hosts)
        return 0;
    if (kind == ENTRY_ADDRESS && !reading->first_loose_prefix.number &&
        is_loose_prefix(cursor.line))
        reading->first_loose_prefix = cursor;
    if (feed->list == LIST_INDICATORS && kind == ENTRY_DOMAIN && !span_has(cursor.line, ".") &&
        !span_has(cursor.line, "dot]") && !span_has(cursor.line, "dot)"))
        return feed_refuse(feed, cursor.number, cursor.line,
                           "is no indicator; a name of one label needs a dot before it");
    if (feed->list == LIST_INDICATORS && kind == ENTRY_URL) {
        cursor.line = span_cut(&(struct span){cursor.line.at, cursor.line.size}, "\t");
        return add_url(feed, cursor, reading);
    }
    if (feed->list == LIST_INDICATORS && kind == ENTRY_DOMAIN)
        cursor.line = entry_without_port(cursor.line);
    /* What is no indicator at all gets the complaint of the list's own kind, as that is built. */
    if (feed->list != LIST_INDICATORS && kind != own &&
        entry_parse(cursor.line, kind, key, &(uint32_t){0}))
        kind = own;
    if (feed->list != LIST_INDICATORS && kind != own) {
        if (!strangers->kinds)
            *strangers = (struct strangers){0, kind, cursor};
        strangers->kinds |= 1u << kind;
    }
    return feed_add_exactly(feed, cursor.line, cursor.number, kind, NULL);
}

int read_plain(struct feed *feed, const struct layout *layout)
{
    struct plain_reading reading = {0};
    uint32_t before = feed->count;
    (void)layout;
    for (size_t i = 0; DELIMITERS[i] && feed->list == LIST_INDICATORS; i++)
        if (strchr(feed->text->data, DELIMITERS[i]))
            reading.delimiter_counts[i] =
                count_delimiters(feed->text, DELIMITERS[i], &reading.has_columns[i]);
    for (size_t i = 0; DELIMITERS[i]; i++)
        if (reading.delimiter_counts[i] && !reading.has_columns[i])
            reading.has_columns[i] = is_mostly_cells(feed->text, &reading, DELIMITERS[i]);
    bool is_table = memchr(reading.has_columns, true, sizeof reading.has_columns);
    reading.has_no_empty_cells = feed->list == LIST_INDICATORS && strpbrk(feed->text->data, ",;") &&
                                 few_end_in_delimiter(feed->text);
    for (struct line_cursor cursor = {0}; list_text_next(feed->text, &cursor);) {
        if (feed->count == before && !is_table && span_starts(cursor.line, "#"))
            reading.has_only_urls |= span_is(span_trim(cursor.line, "# \t"), "url");
        if (!(cursor.line = cut_comment(layout_bare_line(cursor.line))).size)
            continue;
        if (feed->count == before && is_title(feed, cursor.line, cursor)) {
            if (feed->list == LIST_INDICATORS && span_has(cursor.line, ",") &&
                !span_has(cursor.line, ", "))
                return feed_refuse(
                    feed, cursor.number, cursor.line,
                    "names no column of indicators, such as indicator, url, domain or ip");
            log_warning("%s:%u is taken for a title", feed->text->path, cursor.number);
            feed->count++;
        } else if (add_line(feed, cursor, &reading)) {
            return -1;
        }
    }
    if (settle_doubts(feed, &reading, feed->count - before))
        return -1;
    struct strangers strangers = reading.strangers;
    if (!strangers.kinds || __builtin_popcount(strangers.kinds) >= MIXED_KINDS_LEAST)
        return 0;
    char *complaint = text_format(
        "is %s, not %s; give this list as indicators%s", entry_kind_name(strangers.first_kind),
        feed->list == LIST_ADDRESSES ? "an address" : "a domain",
        feed_wants(feed, strangers.first_kind) ? ", or put a line \"ioc\" above it" : "");
    feed_refuse(feed, strangers.first.number, strangers.first.line, complaint);
    free(complaint);
    return -1;
}
