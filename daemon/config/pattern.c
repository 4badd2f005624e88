#include "config/pattern.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_STAMP "-%Y%m%d-%H%M%S"
/* Two times at which every field that can vary in width does. */
#define NARROW_TIME 1020214861 /* Wednesday 2002-05-01 01:01:01 */
#define WIDE_TIME 2019338938   /* Tuesday 2033-12-27 23:28:58 */
#define FIELD_BYTES 128

enum group {
    GROUP_NUMBERED = 1,
    GROUP_SEQUENCE,
    GROUP_ASIDE,
    GROUP_ASIDE_COUNT,
    GROUP_REPACKED,
    GROUP_COUNT,
};

const char *const pattern_repackings[] = {".gz", ".xz", ".lz4", ".bz2", ".zst", NULL};

char *pattern_escape(const char *text)
{
    char *pattern = allocate(2 * strlen(text) + 1);
    for (char *to = pattern; (*to++ = *text); text++)
        if (*text == '%')
            *to++ = '%';
    return pattern;
}

/* The size of the conversion or the plain character at `at`. */
static size_t token_size(const char *at)
{
    if (*at != '%')
        return 1;
    size_t size = 1 + strspn(at + 1, "_-^#0123456789EO");
    return size + (at[size] != '\0');
}

char *pattern_absolute(const char *pattern)
{
    char *here = file_absolute("");
    char *escaped = pattern_escape(here);
    char *absolute = text_format("%s%s", *pattern == '/' ? "" : escaped, pattern);
    free(escaped);
    free(here);
    return absolute;
}

size_t pattern_fixed_length(const char *pattern)
{
    size_t length = 0;
    for (const char *at = pattern; *at && (*at != '%' || at[1] == '%'); at += token_size(at))
        length++;
    return length;
}

bool pattern_has_time(const char *pattern)
{
    for (const char *at = pattern; *at; at += token_size(at))
        if (at[0] == '%' && at[1] != '%')
            return true;
    return false;
}

static size_t expand_token(const char *at, time_t time, char text[FIELD_BYTES])
{
    char token[FIELD_BYTES];
    struct tm utc;
    text_set(token, MIN(token_size(at) + 1, sizeof token), at);
    /* strftime would take the fields for local time. */
    if (strcmp(token, "%s") == 0)
        return (size_t)snprintf(text, FIELD_BYTES, "%lld", (long long)time);
    return strftime(text, FIELD_BYTES, token, gmtime_r(&time, &utc));
}

char *pattern_expand(const char *pattern, time_t time)
{
    struct bytes name;
    FILE *out = must(open_memstream(&name.data, &name.size));
    char text[FIELD_BYTES];
    for (const char *at = pattern; *at; at += token_size(at))
        fwrite(text, 1, expand_token(at, time, text), out);
    fclose(out);
    return name.data;
}

/* Where ".pcap" or ".pcapng.zst" starts, or else the end. */
static const char *find_suffix(const char *pattern)
{
    const char *name = basename(pattern);
    const char *end = strchr(name, '\0');
    const char *dot = strrchr(name, '.');
    if (!dot || dot == name || strchr(dot, '%'))
        return end;
    const char *earlier = memrchr(name, '.', (size_t)(dot - name));
    bool both = earlier && strcasecmp(dot, ".zst") == 0 && !strchr(earlier, '%');
    return both ? earlier : dot;
}

char *pattern_expand_numbered(const char *pattern, time_t time, uint64_t sequence)
{
    const char *suffix = find_suffix(pattern);
    char *numbered = text_format("%.*s%s_%08llu%s", (int)(suffix - pattern), pattern,
                                 pattern_has_time(pattern) ? "" : DEFAULT_STAMP,
                                 (unsigned long long)sequence, suffix);
    char *name = pattern_expand(numbered, time);
    free(numbered);
    return name;
}

static void put_escaped(FILE *out, char letter, const char *special)
{
    fprintf(out, "%s%c", strchr(special, letter) ? "\\" : "", letter);
}

/* What a conversion can give is learnt from examples. `glob` may be NULL. */
static void put_shape(FILE *regex, FILE *glob, const char *at, const char *end)
{
    for (; at < end; at += token_size(at)) {
        char text[FIELD_BYTES];
        size_t size = expand_token(at, NARROW_TIME, text);
        bool varies = size != expand_token(at, WIDE_TIME, text) || strncmp(at, "%-", 2) == 0;
        for (size_t i = 0; i < (varies ? 1 : size); i++) {
            bool is_field = *at == '%' && (isalnum((unsigned char)text[i]) || text[i] == ' ');
            const char *kind = isalpha((unsigned char)text[i]) ? "[A-Za-z]" : "[0-9 ]";
            if (is_field)
                fprintf(regex, "%s%s", kind, varies ? "+" : "");
            else
                put_escaped(regex, text[i], "\\.[(){*+?|^$");
            if (glob && is_field)
                fprintf(glob, "%s%s", kind, varies ? "*" : "");
            else if (glob)
                put_escaped(glob, text[i], "\\*?[");
        }
        /* glob does not always keep both of two slashes. */
        while (at[0] == '/' && at[1] == '/')
            at++;
        if (*at == '/')
            fputc('+', regex);
    }
}

void matcher_init(struct matcher *matcher, const char *pattern, bool may_be_repacked)
{
    struct bytes texts[2];
    FILE *regex = must(open_memstream(&texts[0].data, &texts[0].size));
    FILE *glob = must(open_memstream(&texts[1].data, &texts[1].size));
    const char *suffix = find_suffix(pattern);
    fputc('^', regex);
    put_shape(regex, glob, pattern, suffix);
    fputc('*', glob);
    fprintf(regex, "(%s_([0-9]{8,18}))?", pattern_has_time(pattern) ? "" : "-[0-9]{8}-[0-9]{6}");
    put_shape(regex, NULL, suffix, strchr(suffix, '\0'));
    /* Without a command, "hits.pcap.zst" is more likely another capture's. */
    fprintf(regex, "(\\.[0-9]{8}T[0-9]{6}Z(\\.[0-9]+)?)?(\\.gz|\\.xz|\\.lz4|\\.bz2%s)?$",
            may_be_repacked ? "|\\.zst" : "");
    fclose(regex);
    fclose(glob);
    *matcher = (struct matcher){.glob = texts[1].data};
    /* Everything in it is escaped, so only memory can be lacking. */
    must(regcomp(&matcher->regex, texts[0].data, REG_EXTENDED) ? NULL : matcher);
    free(texts[0].data);
}

void matcher_clear(struct matcher *matcher)
{
    regfree(&matcher->regex);
    free(matcher->glob);
    free(matcher->example);
}

static bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

static bool differ_only_in_digits(const char *one, const char *other)
{
    for (; *one && (*one == *other || (is_digit(*one) && is_digit(*other))); one++)
        other++;
    return !*one && !*other;
}

bool matcher_reads(struct matcher *matcher, const char *path, struct name_facts *facts)
{
    /* To find the groups takes many times as long as to match. */
    bool are_known = matcher->example && differ_only_in_digits(matcher->example, path);
    regmatch_t groups[GROUP_COUNT];
    if (regexec(&matcher->regex, path, are_known ? 0 : GROUP_COUNT, groups, 0))
        return false;
    if (!are_known) {
        free(matcher->example);
        matcher->example = text_copy(path);
        matcher->sequence_at = groups[GROUP_SEQUENCE].rm_so;
        matcher->facts = (struct name_facts){.aside = groups[GROUP_ASIDE].rm_so >= 0,
                                             .repacked = groups[GROUP_REPACKED].rm_so >= 0};
    }
    *facts = matcher->facts;
    if (matcher->sequence_at >= 0)
        facts->sequence = strtoull(path + matcher->sequence_at, NULL, 10);
    return true;
}

/* With the deepest folder that lies within the first `fixed` bytes spelt in its one true way. */
static char *resolve(const char *path, size_t fixed, bool is_pattern)
{
    const char *slash = memrchr(path, '/', fixed);
    const char *rest = slash ? slash + 1 : path;
    char *typed = text_format("%.*s.", (int)(rest - path), path);
    char real[PATH_MAX];
    char *resolved = text_copy(path);
    if (realpath(typed, real)) {
        char *folder = is_pattern ? pattern_escape(real) : text_copy(real);
        free(resolved);
        resolved = text_format("%s/%s", folder, rest);
        free(folder);
    }
    free(typed);
    return resolved;
}

static char *resolve_pattern(const char *pattern)
{
    return resolve(pattern, strcspn(pattern, "%"), true);
}

char *pattern_example(const char *pattern, bool is_numbered)
{
    char *resolved = resolve_pattern(pattern);
    char *name = is_numbered ? pattern_expand_numbered(resolved, NARROW_TIME, 1)
                             : pattern_expand(resolved, NARROW_TIME);
    free(resolved);
    return name;
}

void claims_init(struct claims *claims, const struct capture_settings *capture)
{
    claims->count = capture_path_count(capture);
    claims->matchers = must(calloc(claims->count + 1, sizeof *claims->matchers));
    for (size_t i = 0; i < claims->count; i++) {
        char *pattern = resolve_pattern(capture_path(capture, i));
        matcher_init(&claims->matchers[i], pattern, capture->post_rotate.count);
        free(pattern);
    }
}

void claims_clear(struct claims *claims)
{
    for (size_t i = 0; i < claims->count; i++)
        matcher_clear(&claims->matchers[i]);
    free(claims->matchers);
}

bool claims_have(struct claims *claims, const char *path)
{
    char *name = resolve(path, strlen(path), false);
    struct name_facts facts;
    bool have = false;
    for (size_t i = 0; i < claims->count && !have; i++)
        have = matcher_reads(&claims->matchers[i], name, &facts) ||
               matcher_reads(&claims->matchers[i], path, &facts);
    free(name);
    return have;
}

bool pattern_claims(const struct capture_settings *capture, const char *path)
{
    struct claims claims;
    claims_init(&claims, capture);
    bool have = claims_have(&claims, path);
    claims_clear(&claims);
    return have;
}
