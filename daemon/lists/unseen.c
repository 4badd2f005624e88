#include "lists/unseen.h"

#include <stdlib.h>
#include <string.h>

#include <jansson.h>

#include "base/file.h"
#include "base/log.h"

#define WARNINGS_MOST 5
#define UTF8_REGEX "(*UTF8)"

struct unseen {
    const char *name;
    const char *bytes;
    const char *escape;
    const char *utf8_escape; /* in a regex that is of characters, not bytes */
};

static const struct unseen at_an_end[] = {
    {"a space", " ", "\\x20", "\\x20"},
    {"a tab", "\t", "\\x09", "\\x09"},
    {"a form feed", "\f", "\\x0c", "\\x0c"},
    {"a Ctrl-Z", "\x1a", "\\x1a", "\\x1a"},
    {"an ideographic space", "\u3000", "\\xe3\\x80\\x80", "\\x{3000}"},
};

static const struct unseen anywhere[] = {
    {"a no-break space", "\u00a0", "\\xc2\\xa0", "\\x{a0}"},
    {"a no-break space", "\u2007", "\\xe2\\x80\\x87", "\\x{2007}"},
    {"a no-break space", "\u202f", "\\xe2\\x80\\xaf", "\\x{202f}"},
    {"a soft hyphen", "\u00ad", "\\xc2\\xad", "\\x{ad}"},
    {"a zero-width space", "\u200b", "\\xe2\\x80\\x8b", "\\x{200b}"},
    {"a left-to-right mark", "\u200e", "\\xe2\\x80\\x8e", "\\x{200e}"},
    {"a word joiner", "\u2060", "\\xe2\\x81\\xa0", "\\x{2060}"},
    {"a byte order mark", BYTE_ORDER_MARK, "\\xef\\xbb\\xbf", "\\x{feff}"},
};

static char *describe(const char *where, const struct unseen *unseen, bool of_characters)
{
    return text_format(
        "%s %s, which a payload must have too; remove it, or write %s if it is meant", where,
        unseen->name, of_characters ? unseen->utf8_escape : unseen->escape);
}

static bool is_escaped(const char *text, size_t at)
{
    size_t backslashes = 0;
    while (backslashes < at && text[at - 1 - backslashes] == '\\')
        backslashes++;
    return backslashes % 2;
}

static bool is_ascii(const char *text, size_t size)
{
    char all = 0;
    for (size_t i = 0; i < size; i++)
        all = (char)(all | text[i]);
    return !(all & 0x80);
}

static bool is_utf8(const char *text, size_t size)
{
    json_t *string = json_stringn(text, size);
    bool is_valid = string != NULL;
    json_decref(string);
    return is_valid;
}

/* NULL if there is none. The caller frees it. */
static char *complaint_of(const char *text, size_t size, enum list_kind kind)
{
    bool of_characters = kind == LIST_REGEXES && strncmp(text, UTF8_REGEX, strlen(UTF8_REGEX)) == 0;
    for (const struct unseen *each = at_an_end; each < at_an_end + COUNT_OF(at_an_end); each++) {
        if (text[0] != each->bytes[0] && !strchr(each->bytes, text[size - 1]))
            continue;
        size_t width = strlen(each->bytes);
        if (width <= size && memcmp(text + size - width, each->bytes, width) == 0 &&
            !is_escaped(text, size - width))
            return describe("ends with", each, of_characters);
        if (strncmp(text, each->bytes, width) == 0)
            return describe("starts with", each, of_characters);
    }
    if (is_ascii(text, size))
        return NULL;
    for (const struct unseen *each = anywhere; each < anywhere + COUNT_OF(anywhere); each++)
        if (memmem(text, size, each->bytes, strlen(each->bytes)))
            return describe("has", each, of_characters);
    return is_utf8(text, size)
               ? NULL
               : text_copy("is not UTF-8, and a payload must have its very bytes; save the list as "
                           "UTF-8 text, or write such bytes as \\xNN if they are meant");
}

void unseen_warn(const struct lines *lines, enum list_kind kind)
{
    uint32_t count = 0;
    FOR_EACH_LINE (lines) {
        char *complaint = complaint_of(line_text(lines, line), line->size, kind);
        if (complaint && count++ < WARNINGS_MOST) {
            char *place = line_describe(lines, line);
            log_warning("%s %s", place, complaint);
            free(place);
        }
        free(complaint);
    }
    if (count > WARNINGS_MOST)
        log_warning("%s has %u such lines in all", lines->path, count);
}
