#include "lists/lines.h"

#include <stdlib.h>
#include <string.h>

#define QUOTED_BYTES 80
#define CONTEXT_FIELD_BYTES 255

static void append(struct lines *lines, struct span text)
{
    if (lines->size + text.size + 1 > lines->capacity) {
        lines->capacity = 2 * (lines->size + text.size + 1);
        lines->text = must(realloc(lines->text, lines->capacity));
    }
    if (text.size)
        memcpy(lines->text + lines->size, text.at, text.size);
    lines->size += text.size;
    lines->text[lines->size++] = '\0';
}

int lines_begin_file(struct lines *lines, const char *path, struct error *error)
{
    if (lines->files.count == LIST_MAX_FILES)
        return fail_usage(error, "a list can have at most %d files", LIST_MAX_FILES);
    char *name = lines->path ? text_format("%s and %s", lines->path, path) : text_copy(path);
    free(lines->path);
    lines->path = name;
    paths_append(&lines->files, path);
    append(lines, span_of(""));
    return 0;
}

int lines_add(struct lines *lines, struct span entry, uint32_t number, unsigned kind,
              const struct context *context, struct error *error)
{
    if (lines->size > LIST_MAX_BYTES)
        return fail_usage(error, "%s: the entries have more than the limit of %zu bytes",
                          lines->path, LIST_MAX_BYTES);
    if (powerof2(lines->count))
        lines->items =
            must(reallocarray(lines->items, MAX(2 * lines->count, 1), sizeof *lines->items));
    /* So that entries can be compared as bytes. */
    struct line *line = memset(&lines->items[lines->count++], 0, sizeof *line);
    line->at = (uint32_t)lines->size;
    line->number = number;
    line->size = entry.size;
    line->kind = kind;
    line->file = lines->files.count - 1;
    line->has_context = context != NULL;
    append(lines, entry);
    for (int i = 0; context && i < CONTEXT_FIELDS; i++)
        append(lines, (struct span){context->fields[i].at,
                                    span_fit(context->fields[i], CONTEXT_FIELD_BYTES)});
    return 0;
}

void lines_clear(struct lines *lines)
{
    paths_clear(&lines->files);
    paths_clear(&lines->summaries);
    free(lines->path);
    free(lines->text);
    free(lines->items);
}

bool lines_are_same(const struct lines *one, const struct lines *other)
{
    return paths_are_same(&one->files, &other->files) && one->is_feed == other->is_feed &&
           one->size == other->size && one->count == other->count &&
           memcmp(one->text, other->text, one->size) == 0 &&
           (!one->count || memcmp(one->items, other->items, one->count * sizeof *one->items) == 0);
}

struct context line_context(const struct lines *lines, const struct line *line)
{
    struct context context = {0};
    struct span before = line_span(lines, line);
    for (int i = 0; line->has_context && i < CONTEXT_FIELDS; i++)
        before = context.fields[i] = span_of(before.at + before.size + 1);
    return context;
}

static char *describe(const char *path, uint32_t number, struct span text)
{
    return text_format("%s:%u: \"%.*s%s\"", path, number, (int)MIN(text.size, QUOTED_BYTES),
                       text.at, text.size > QUOTED_BYTES ? "..." : "");
}

char *line_describe(const struct lines *lines, const struct line *line)
{
    return describe(lines->files.items[line->file], line->number, line_span(lines, line));
}

int text_refuse(const char *path, uint32_t number, struct span text, const char *complaint,
                struct error *error)
{
    char *place = describe(path, number, text);
    fail_usage(error, "%s %s", place, complaint);
    free(place);
    return -1;
}

int line_refuse(const struct lines *lines, const struct line *line, const char *complaint,
                struct error *error)
{
    return text_refuse(lines->files.items[line->file], line->number, line_span(lines, line),
                       complaint, error);
}
