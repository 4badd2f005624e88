#include "lists/text.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/signals.h"
#include "lists/source.h"

#define CHUNK_BYTES MIB

static int refuse_nul(const struct list_text *text, struct error *error)
{
    struct list_text before = {text->path, text->data, strlen(text->data) + 1};
    struct line_cursor cursor = {0};
    while (list_text_next(&before, &cursor))
        continue;
    return fail_usage(
        error, "%s:%u: the line holds a NUL byte; save the list as UTF-8 text, plain or with gzip",
        text->path, cursor.number);
}

/* Returns the name of a format in which feeds come and which gpucap does not read, or NULL. */
static const char *packing_of(const char *start)
{
    static const char *const formats[][2] = {{"PK\x03\x04", "a ZIP archive or a workbook"},
                                             {"BZh91AY&SY", "compressed with bzip2"},
                                             {"\xfd"
                                              "7zXZ",
                                              "compressed with xz"},
                                             {"\x28\xb5\x2f\xfd", "compressed with zstd"}};
    /* A line with nothing but bzip2's mark is an entry of a list of strings. */
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (strncmp(start, formats[i][0], strlen(formats[i][0])) == 0 &&
            !(*start == 'B' && is_one_of(start[strlen(formats[i][0])], "\r\n")))
            return formats[i][1];
    return NULL;
}

static int read_all(struct list_text *text, struct list_source *source, struct error *error)
{
    for (ssize_t count = 1; count;) {
        text->data = must(realloc(text->data, text->size + CHUNK_BYTES + 1));
        char *fresh = text->data + text->size;
        count = list_source_read(source, fresh, CHUNK_BYTES, error);
        if (signals_check_patience(error) || count < 0)
            return -1;
        text->size += (size_t)count;
        text->data[text->size] = '\0';
        if (text->size > LIST_MAX_BYTES)
            return fail_usage(error, "%s has more than the limit of %zu bytes of text", text->path,
                              LIST_MAX_BYTES);
        if (!strncmp(text->data, "\xff\xfe", 2) || !strncmp(text->data, "\xfe\xff", 2))
            return fail_usage(error, "%s is in UTF-16 or UTF-32; save the list as UTF-8 text",
                              text->path);
        if (packing_of(text->data))
            return fail_usage(error, "%s is %s; give the list as text, plain or with gzip",
                              text->path, packing_of(text->data));
        if (strlen(fresh) < (size_t)count)
            return refuse_nul(text, error);
    }
    return 0;
}

int list_text_read(struct list_text *text, const char *path, struct error *error)
{
    *text = (struct list_text){.path = path};
    struct list_source *source = list_source_open(path, error);
    if (!source)
        return -1;
    int result = read_all(text, source, error);
    list_source_close(source);
    return result;
}

bool list_text_next(const struct list_text *text, struct line_cursor *cursor)
{
    if (cursor->next >= text->size)
        return false;
    const char *at = text->data + cursor->next;
    size_t size = strcspn(at, "\r\n");
    cursor->next += size + (at[size] == '\r' && at[size + 1] == '\n' ? 2 : 1);
    cursor->number++;
    /* On any line, since lists are often joined with cat. */
    size_t mark = strncmp(at, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
    cursor->line = (struct span){at + mark, size - mark};
    return true;
}

int list_text_check_lines(const struct list_text *text, struct error *error)
{
    for (struct line_cursor cursor = {0}; list_text_next(text, &cursor);)
        if (cursor.line.size > LIST_LINE_MAX_BYTES)
            return fail_usage(error, "%s:%u: the line is longer than the limit of %zu bytes",
                              text->path, cursor.number, LIST_LINE_MAX_BYTES);
    return 0;
}

struct span span_of(const char *text)
{
    return (struct span){text, strlen(text)};
}

bool span_is(struct span span, const char *text)
{
    /* Most differ in their first letter, in whichever case. */
    return !(span.size && (*span.at ^ *text) & ~0x20) && span.size == strlen(text) &&
           span_starts(span, text);
}

bool span_ends(struct span span, const char *text)
{
    size_t size = strlen(text);
    return span.size >= size && span_is((struct span){span.at + span.size - size, size}, text);
}

struct span span_cut(struct span *span, const char *separators)
{
    struct span first = {span->at, 0};
    while (first.size < span->size && !is_one_of(first.at[first.size], separators))
        first.size++;
    size_t taken = MIN(first.size + 1, span->size);
    *span = (struct span){span->at + taken, span->size - taken};
    return first;
}

bool span_has(struct span span, const char *text)
{
    return memmem(span.at, span.size, text, strlen(text));
}

size_t span_fit(struct span span, size_t most)
{
    size_t size = MIN(span.size, most);
    for (int back = 0; back < 3 && size && size < span.size && (span.at[size] & 0xc0) == 0x80;
         back++)
        size--;
    return size;
}
