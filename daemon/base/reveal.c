#include "base/reveal.h"

#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

#include "base/file.h"

static locale_t utf8; /* 0 if the host has none */

static void load_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    /* The first use loads its converter. */
    locale_t before = uselocale(utf8);
    mbrtowc(NULL, "", 1, &(mbstate_t){0});
    uselocale(before);
}

static bool is_invisible(wchar_t character)
{
    static const wchar_t ranges[][2] = {{0x80, 0xa0},     {0xad, 0xad},     {0x2000, 0x200f},
                                        {0x2028, 0x202f}, {0x205f, 0x206f}, {0x3000, 0x3000},
                                        {0xfeff, 0xfeff}};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        found |= character >= ranges[i][0] && character <= ranges[i][1];
    return found;
}

static char *reveal(const char *text, bool all)
{
    struct bytes copy;
    FILE *out = must(open_memstream(&copy.data, &copy.size));
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_utf8);
    locale_t before = uselocale(utf8);
    for (const char *end = text + strlen(text); text < end;) {
        wchar_t character = 0;
        size_t left = (size_t)(end - text);
        size_t size = mbrtowc(&character, text, left, &(mbstate_t){0});
        bool is_valid = size <= left;
        bool is_plain = character == '\t' || (character >= ' ' && character <= '~');
        size = is_valid ? size : 1;
        if (!is_valid && all)
            fprintf(out, "<0x%02X>", (unsigned char)*text);
        else if (is_valid && (all ? !is_plain : is_invisible(character)))
            fprintf(out, "<U+%04X>", (unsigned)character);
        else
            fwrite(text, 1, size, out);
        text += size;
    }
    uselocale(before);
    fclose(out);
    return must(copy.data);
}

char *reveal_invisible(const char *text)
{
    return reveal(text, false);
}

char *reveal_all(const char *text)
{
    return reveal(text, true);
}
