#include "lists/read.h"

#include <stdlib.h>

#include "base/log.h"
#include "lists/feed/layouts.h"

static bool is_url(struct span line)
{
    return span_starts(line, "http://") || span_starts(line, "https://") ||
           span_starts(line, "hxxp://") || span_starts(line, "hxxps://");
}

/* A defanged entry or a JA4 shows that the file was not written as text to look for. */
static bool is_mixed_feed(const struct list_text *text)
{
    uint8_t key[ENTRY_KEY_MAX_BYTES];
    uint32_t kinds = 0;
    bool is_feed = false;
    for (struct line_cursor cursor = {0}; list_text_next(text, &cursor);) {
        struct span line = span_trim(cursor.line, " \t");
        if (!line.size || *line.at == '#')
            continue;
        unsigned kind = entry_guess(line);
        if (entry_parse(line, kind, key, &(uint32_t){0}) ||
            (kind == ENTRY_DOMAIN && !span_has(line, ".")))
            return false;
        kinds |= 1u << kind;
        is_feed |= kind == ENTRY_JA4 || span_starts(line, "hxxp") || span_has(line, "[.]");
    }
    return is_feed && __builtin_popcount(kinds) > 1;
}

static int read_patterns(struct feed *feed)
{
    const struct list_text *text = feed->text;
    uint32_t before = feed->lines->count;
    bool are_urls = feed->list == LIST_STRINGS;
    if (list_text_check_lines(text, feed->error))
        return -1;
    if (feed->list == LIST_STRINGS && is_mixed_feed(text))
        return fail_usage(feed->error,
                          "%s is a list of mixed indicators, not of strings; give it as indicators",
                          text->path);
    for (struct line_cursor cursor = {0}; list_text_next(text, &cursor);) {
        if (!span_trim(cursor.line, " \t").size || *cursor.line.at == '#')
            continue;
        are_urls &= is_url(cursor.line);
        if (feed_count(feed, cursor.number) ||
            lines_add(feed->lines, cursor.line, cursor.number, 0, NULL, feed->error))
            return -1;
    }
    if (!are_urls || feed->lines->count == before)
        return 0;
    return fail_usage(feed->error,
                      "%s is a list of URLs, which a request does not hold in one piece; give it "
                      "as indicators. To match the text itself, write a line's first h as \\x68",
                      text->path);
}

/* Only JSON may have lines of any length. */
static int read_layout(struct feed *feed, const struct layout *layout)
{
    if (layout->read != read_json && list_text_check_lines(feed->text, feed->error))
        return -1;
    return layout->read(feed, layout);
}

/* A string may start as any feed does, so the whole file must be one. */
static int refuse_feed(const struct list_text *text, const struct layout *layout,
                       enum list_kind kind, struct error *error)
{
    struct lines lines = {0};
    struct feed feed = {&lines, text, LIST_INDICATORS, .error = &(struct error){0}};
    bool is_feed = layout->is_distinct && lines_begin_file(&lines, text->path, error) == 0 &&
                   read_layout(&feed, layout) == 0 && feed.count;
    lines_clear(&lines);
    return is_feed ? fail_usage(error, "%s is %s, not a list of %s; give it as indicators",
                                text->path, layout->name, list_names[kind])
                   : 0;
}

int lines_read_text(struct lines *lines, const struct list_text *text, enum list_kind kind,
                    struct error *error)
{
    struct feed feed = {lines, text, kind, .error = error, .count = lines->count};
    struct layout layout;
    if (lines_begin_file(lines, text->path, error) || layout_refuse_others(text, kind, error))
        return -1;
    layout_detect(text, &layout);
    if (list_reads_payloads(kind))
        return refuse_feed(text, &layout, kind, error) || read_patterns(&feed) ? -1 : 0;
    lines->is_feed |= layout.read != read_plain;
    return read_layout(&feed, &layout) || feed_conclude(&feed) ? -1 : 0;
}

int lines_read(struct lines *lines, const struct paths *paths, enum list_kind kind,
               struct error *error)
{
    for (size_t i = 0; i < paths->count; i++) {
        struct list_text text;
        uint32_t before = lines->count;
        bool failed = list_text_read(&text, paths->items[i], error) ||
                      lines_read_text(lines, &text, kind, error);
        free(text.data);
        if (failed)
            return -1;
        if (paths->count > 1 && lines->count == before)
            log_warning("%s has no entry", paths->items[i]);
    }
    return 0;
}
