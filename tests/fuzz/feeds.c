/* A libFuzzer target for the readers of lists and feeds. The first byte picks the kind of list. */
#include <stdlib.h>
#include <string.h>

#include "config/settings.h"
#include "lists/feed/entry.h"
#include "lists/read.h"

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

static void check_entry(const struct lines *lines, const struct line *line, size_t file_size)
{
    static uint8_t key[ENTRY_KEY_MAX_BYTES];
    uint32_t key_size;
    REQUIRE(line->number >= 1 && line->number <= file_size && line->kind < ENTRY_KINDS);
    REQUIRE(line_text(lines, line)[line->size] == '\0');
    line_context(lines, line);
    if (!entry_parse(line_span(lines, line), line->kind, key, &key_size))
        REQUIRE(key_size <= line->size + ENTRY_KEY_GROWTH_BYTES);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* A file with a NUL is refused as it is read. */
    if (size-- == 0 || memchr(data + 1, '\0', size))
        return 0;
    struct list_text text = {.path = "feed", .size = size};
    struct lines lines = {0};
    struct error error;
    text.data = must(strndup((const char *)data + 1, size));
    if (lines_read_text(&lines, &text, *data % LIST_KINDS, &error) == 0) {
        FOR_EACH_LINE (&lines)
            check_entry(&lines, line, size);
    }
    lines_clear(&lines);
    free(text.data);
    return 0;
}
