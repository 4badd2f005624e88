#include "config/file/expand.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/reveal.h"

#define TEXT_MAX_BYTES (16 * MIB)
#define INCLUDE_DEPTH_MAX 10
#define INCLUDES_MAX 1000
#define QUOTE_MAX_BYTES 200
#define INCLUDE "@include"
#define DIGITS "0123456789"
#define WORD DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_*.+-"

struct expander {
    struct expansion *expansion;
    char *folder;
    FILE *out;
    unsigned includes;
    bool failure_is_placed; /* at the innermost include */
};

static const char *past_string(const char *at)
{
    for (at++; *at && *at != '"'; at++)
        at += at[0] == '\\' && at[1];
    return *at ? at + 1 : NULL;
}

/* The end of the comment, string, word or single character that starts here. NULL if it has none,
 * where libconfig would drop the rest of the file in silence. */
static const char *past_token(const char *at)
{
    if (*at == '#' || strncmp(at, "//", 2) == 0)
        return strchrnul(at, '\n');
    if (strncmp(at, "/*", 2) == 0)
        return strstr(at + 2, "*/") ? strstr(at + 2, "*/") + 2 : NULL;
    return *at == '"' ? past_string(at) : at + MAX(strspn(at, WORD), 1);
}

static bool is_integer(const char *at, const char *end)
{
    at += *at == '-' || *at == '+';
    bool hex = strncasecmp(at, "0x", 2) == 0;
    at += hex ? 2 : 0;
    return at < end && at + strspn(at, hex ? DIGITS "abcdefABCDEF" : DIGITS) == end;
}

static void end_line(struct expander *expander, struct line_source line_source)
{
    struct expansion *expansion = expander->expansion;
    if (expansion->line_count % KIB == 0)
        expansion->line_sources = must(
            reallocarray(expansion->line_sources, expansion->line_count + KIB, sizeof line_source));
    expansion->line_sources[expansion->line_count++] = line_source;
    fputc('\n', expander->out);
}

/* Of a long line, the part around the first character that is not ASCII. */
static char *quote_line(const char *start)
{
    start += strspn(start, " \t");
    size_t length = strcspn(start, "\r\n");
    size_t odd = 0;
    while (odd < length && (unsigned char)start[odd] <= '~')
        odd++;
    size_t from =
        length > QUOTE_MAX_BYTES && odd < length ? odd - MIN(odd, QUOTE_MAX_BYTES / 2) : 0;
    size_t to = MIN(length, from + QUOTE_MAX_BYTES);
    while (to < length && to > from && (start[to] & 0xc0) == 0x80)
        to--;
    char *part = text_format("%s%.*s%s", from ? "..." : "", (int)(to - from), start + from,
                             to < length ? "..." : "");
    char *shown = reveal_all(part);
    free(part);
    return shown;
}

static int refuse_line(struct expander *expander, struct line_source line_source,
                       const char *complaint, struct error *error)
{
    char *line = quote_line(line_source.text);
    expander->failure_is_placed = true;
    fail_usage(error, "%s:%u: %s: %s", line_source.path, line_source.line, complaint, line);
    free(line);
    return -1;
}

static int expand(struct expander *expander, const char *path, unsigned depth, struct error *error);

/* Moves `*at` past the directive. */
static int include(struct expander *expander, struct line_source line_source, const char **at,
                   unsigned depth, struct error *error)
{
    const char *quote = *at + strlen(INCLUDE) + strspn(*at + strlen(INCLUDE), " \t");
    size_t length = *quote == '"' ? strcspn(quote + 1, "\"\n") : 0;
    if (!length || quote[1 + length] != '"')
        return refuse_line(expander, line_source, INCLUDE " needs a file's name in quotes", error);
    if (depth == INCLUDE_DEPTH_MAX || ++expander->includes > INCLUDES_MAX)
        return fail_usage(error,
                          "includes go too deep, or are too many; does a file include itself?");
    *at = quote + length + 2;
    char *name = must(strndup(quote + 1, length));
    char *path = file_join(expander->folder, name);
    int result = expand(expander, path, depth + 1, error);
    free(path);
    free(name);
    return result;
}

static int expand_text(struct expander *expander, struct line_source line_source, unsigned depth,
                       struct error *error)
{
    struct line_source suspect = {0}; /* of the first string that runs on to another line */
    for (const char *at = line_source.text; *at;) {
        if (strncmp(at, INCLUDE, strlen(INCLUDE)) == 0) {
            end_line(expander, line_source);
            if (include(expander, line_source, &at, depth, error) == 0)
                continue;
            if (!expander->failure_is_placed)
                fail_within(error, "%s:%u", line_source.path, line_source.line);
            expander->failure_is_placed = true;
            return -1;
        }
        const char *end = past_token(at);
        if (!end && *at == '"')
            return refuse_line(expander, suspect.line ? suspect : line_source,
                               "a quote is not closed, probably on this line", error);
        if (!end)
            return refuse_line(expander, line_source, "this comment is not closed", error);
        if (!suspect.line && *at == '"' && memchr(at, '\n', (size_t)(end - at)))
            suspect = line_source;
        bool integer = is_integer(at, end);
        for (; at < end; at++) {
            if (*at != '\n') {
                fputc(*at, expander->out);
                continue;
            }
            end_line(expander, line_source);
            if (at[1])
                line_source = (struct line_source){line_source.path, line_source.line + 1, at + 1};
        }
        if (integer)
            fputc('L', expander->out);
    }
    end_line(expander, line_source);
    return 0;
}

static int expand(struct expander *expander, const char *path, unsigned depth, struct error *error)
{
    struct paths *files = &expander->expansion->files;
    struct stat status;
    char *text;
    paths_add(files, path);
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return fail_usage(error, "%s is %s", path,
                          S_ISDIR(status.st_mode) ? "a folder" : "not an ordinary file");
    if (ftell(expander->out) > (long)TEXT_MAX_BYTES)
        return fail_usage(error, "the settings are larger than the limit of %zu MiB",
                          TEXT_MAX_BYTES / MIB);
    if (file_read_text(path, TEXT_MAX_BYTES, &text, error))
        return -1;
    for (char *at = text; (at = strchr(at, '\r')); at++)
        *at = at[1] == '\n' ? '\r' : '\n';
    char **kept = files->items;
    while (strcmp(*kept, path) != 0)
        kept++;
    struct paths *texts = &expander->expansion->texts;
    paths_append(texts, text);
    free(text);
    return expand_text(expander, (struct line_source){*kept, 1, texts->items[texts->count - 1]},
                       depth, error);
}

int expansion_make(struct expansion *expansion, const char *path, struct error *error)
{
    *expansion = (struct expansion){0};
    struct expander expander = {
        expansion, file_folder_of(path),
        .out = must(open_memstream(&expansion->text.data, &expansion->text.size))};
    int result = expand(&expander, path, 0, error);
    fclose(expander.out);
    free(expander.folder);
    return result;
}

void expansion_clear(struct expansion *expansion)
{
    free(expansion->text.data);
    free(expansion->line_sources);
    paths_clear(&expansion->files);
    paths_clear(&expansion->texts);
}

char *expansion_place(const struct expansion *expansion, unsigned line)
{
    if (!line)
        return text_copy(expansion->files.items[0]);
    struct line_source line_source = expansion->line_sources[MIN(line, expansion->line_count) - 1];
    return text_format("%s:%u", line_source.path, line_source.line);
}

char *expansion_quote(const struct expansion *expansion, unsigned line)
{
    return quote_line(line ? expansion->line_sources[MIN(line, expansion->line_count) - 1].text
                           : "");
}
