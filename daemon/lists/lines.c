#include "lists/lines.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/signals.h"
#include "lists/source.h"

#define CHUNK_BYTES MIB
#define QUOTED_BYTES 80

struct reading {
    struct lines *lines;
    const struct line_rules *rules;
    size_t at; /* of the first line that is not cut yet */
    uint32_t number;
};

static void trim(const char *text, struct line *line)
{
    for (uint32_t i = 0; i < line->size; i++) {
        const char *at = text + line->at + i;
        /* Adblock's `example.com##.banner` is no entry with a comment. */
        if (i && *at == '#' && !isspace((unsigned char)at[-1]) && (at[1] == '#' || at[1] == '@'))
            break;
        if (*at == '#' || *at == ';')
            line->size = i;
    }
    while (line->size && isspace((unsigned char)text[line->at + line->size - 1]))
        line->size--;
    for (; line->size && isspace((unsigned char)text[line->at]); line->size--)
        line->at++;
}

static int take_line(struct reading *reading, size_t size, struct error *error)
{
    struct lines *lines = reading->lines;
    struct line line = {(uint32_t)reading->at, (uint32_t)size, ++reading->number};
    /* On any line, since lists are often joined with cat. */
    if (strncmp(line_text(lines, &line), BYTE_ORDER_MARK, 3) == 0)
        line = (struct line){line.at + 3, line.size - 3, line.number};
    if (reading->rules->loose)
        trim(lines->text, &line);
    if (*line_text(lines, &line) == '#' || strspn(line_text(lines, &line), " \t") >= line.size)
        return 0;
    if (lines->count == reading->rules->most)
        return fail_usage(error, "%s:%u: the list has more than the limit of %u %s", lines->path,
                          line.number, reading->rules->most, reading->rules->noun);
    if (powerof2(lines->count))
        lines->items = must(reallocarray(lines->items, MAX(2 * lines->count, 1), sizeof line));
    lines->items[lines->count++] = line;
    return 0;
}

/* A line ends at LF, CRLF or CR. Until the file has ended, more of the last one may follow. */
static int cut_lines(struct reading *reading, bool ended, struct error *error)
{
    const struct lines *lines = reading->lines;
    while (reading->at < lines->size) {
        const char *text = lines->text + reading->at;
        size_t size = strcspn(text, "\r\n");
        if (size > LIST_LINE_MAX_BYTES)
            return fail_usage(error, "%s:%u: the line is longer than the limit of %zu bytes",
                              lines->path, reading->number + 1, LIST_LINE_MAX_BYTES);
        if (!reading->at && (!strncmp(text, "\xff\xfe", 2) || !strncmp(text, "\xfe\xff", 2)))
            return fail_usage(error, "%s is in UTF-16 or UTF-32; save the list as UTF-8 text",
                              lines->path);
        if (!text[size] && reading->at + size < lines->size)
            return fail_usage(
                error,
                "%s:%u: the line holds a NUL byte; save the list as UTF-8 text, plain or with gzip",
                lines->path, reading->number + 1);
        if (!ended && reading->at + size + 1 >= lines->size)
            return 0;
        if (take_line(reading, size, error))
            return -1;
        reading->at += size + (text[size] == '\r' && text[size + 1] == '\n' ? 2 : 1);
    }
    return 0;
}

static int read_all(struct reading *reading, struct list_source *source, struct error *error)
{
    struct lines *lines = reading->lines;
    for (bool ended = false; !ended;) {
        lines->text = must(realloc(lines->text, lines->size + CHUNK_BYTES + 1));
        ssize_t count = list_source_read(source, lines->text + lines->size, CHUNK_BYTES, error);
        if (signals_check_patience(error) || count < 0)
            return -1;
        lines->size += (size_t)count;
        lines->text[lines->size] = '\0';
        if (lines->size > LIST_MAX_BYTES)
            return fail_usage(error, "%s has more than the limit of %zu bytes of text", lines->path,
                              LIST_MAX_BYTES);
        ended = count == 0;
        if (cut_lines(reading, ended, error))
            return -1;
    }
    return 0;
}

int lines_read(struct lines *lines, const char *path, const struct line_rules *rules,
               struct error *error)
{
    *lines = (struct lines){.path = text_copy(path)};
    struct list_source *source = list_source_open(path, error);
    if (!source)
        return -1;
    int result = read_all(&(struct reading){.lines = lines, .rules = rules}, source, error);
    list_source_close(source);
    return result;
}

void lines_clear(struct lines *lines)
{
    free(lines->path);
    free(lines->text);
    free(lines->items);
}

char *line_describe(const struct lines *lines, const struct line *line)
{
    return text_format("%s:%u: \"%.*s%s\"", lines->path, line->number,
                       (int)MIN(line->size, QUOTED_BYTES), line_text(lines, line),
                       line->size > QUOTED_BYTES ? "..." : "");
}

int line_refuse(const struct lines *lines, const struct line *line, const char *complaint,
                struct error *error)
{
    char *place = line_describe(lines, line);
    fail_usage(error, "%s %s", place, complaint);
    free(place);
    return -1;
}
