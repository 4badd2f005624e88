#include "patterns.h"

#include <stdlib.h>

#include "lists/read.h"

/* Returns the new size. */
static uint32_t decode(char *text, uint32_t size)
{
    char *to = text;
    for (const char *from = text; from < text + size; to++) {
        if (from[0] == '\\' && from[1] == 'x') {
            *to = (char)strtoul((char[]){from[2], from[3], '\0'}, NULL, 16);
            from += 4;
        } else {
            *to = *from;
            from += *from == '\\' ? 2 : 1;
        }
    }
    return (uint32_t)(to - text);
}

int patterns_read(struct patterns *patterns, const struct rule_settings *rule, enum list_kind kind,
                  struct error *error)
{
    struct lines *lines = &patterns->lines;
    patterns->are_strings = kind == LIST_STRINGS;
    patterns->nocase = rule->nocase;
    *lines = (struct lines){0};
    if (lines_read(lines, &rule->lists[kind], kind, error))
        return -1;
    for (struct line *line = lines->items; line < lines->items + lines->count; line++) {
        if (patterns->are_strings)
            line->size = decode(lines->text + line->at, line->size);
        lines->text[line->at + line->size] = '\0';
    }
    return 0;
}

void patterns_clear(struct patterns *patterns)
{
    lines_clear(&patterns->lines);
}

static hs_database_t *compile(const struct patterns *patterns, struct error *error)
{
    unsigned count = patterns->lines.count;
    /* Hyperscan refuses an empty list, so that gets a pattern which needs more than any frame has.
     */
    unsigned room = MAX(count, 1);
    const char **texts = allocate(room * sizeof *texts);
    size_t *sizes = allocate(room * sizeof *sizes);
    unsigned *flags = allocate(room * sizeof *flags);
    unsigned *numbers = allocate(room * sizeof *numbers);
    texts[0] = "(?s)^.{32767}.{32767}x";
    for (unsigned i = 0; i < count; i++) {
        texts[i] = line_text(&patterns->lines, &patterns->lines.items[i]);
        sizes[i] = patterns->lines.items[i].size;
        flags[i] = HS_FLAG_SINGLEMATCH | (patterns->nocase ? HS_FLAG_CASELESS : 0);
        numbers[i] = i;
    }
    hs_database_t *database = NULL;
    hs_compile_error_t *refusal = NULL;
    hs_error_t status = patterns->are_strings && count
                            ? hs_compile_lit_multi(texts, flags, numbers, sizes, count,
                                                   HS_MODE_BLOCK, NULL, &database, &refusal)
                            : hs_compile_multi(texts, flags, numbers, room, HS_MODE_BLOCK, NULL,
                                               &database, &refusal);
    if (status != HS_SUCCESS)
        fail(error, "Hyperscan cannot compile the list: %s", refusal->message);
    hs_free_compile_error(refusal);
    free(texts);
    free(sizes);
    free(flags);
    free(numbers);
    return database;
}

hs_database_t *patterns_compile(const struct rule_settings *rule, enum list_kind kind,
                                struct error *error)
{
    struct patterns patterns;
    hs_database_t *database =
        patterns_read(&patterns, rule, kind, error) ? NULL : compile(&patterns, error);
    patterns_clear(&patterns);
    return database;
}

static int stop(unsigned id, unsigned long long from, unsigned long long to, unsigned flags,
                void *context)
{
    (void)id, (void)from, (void)to, (void)flags, (void)context;
    return 1;
}

bool patterns_scan(const hs_database_t *database, hs_scratch_t *scratch,
                   struct payload_view payload)
{
    return hs_scan(database, (const char *)payload.data, (unsigned)payload.size, 0, scratch, stop,
                   NULL) == HS_SCAN_TERMINATED;
}
