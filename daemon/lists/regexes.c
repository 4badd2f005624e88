/* A list of regexes. The CPU back end gives them all to Hyperscan, which also decides what is
 * valid. A GPU has automata, and Hyperscan a second database for the few whose automata are not
 * exact. */
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "lists/hyperscan.h"
#include "lists/regex/compile.h"

/* A regex for a path may start and end with a slash, so this is no error. */
static void warn_of_slashes(const struct lines *lines, char *const regexes[])
{
    FOR_EACH_LINE (lines) {
        const char *regex = regexes[line - lines->items];
        const char *last = strrchr(regex, '/');
        if (*regex != '/' || last == regex || last[1 + strspn(last + 1, "imsx")])
            continue;
        char *place = line_describe(lines, line);
        log_warning("%s: its slashes are matched as text; flags go inline, such as (?i)", place);
        free(place);
        return;
    }
}

static int add_fallbacks(struct table_builder *builder, char *const regexes[], struct error *error)
{
    uint32_t count = builder->lines->count;
    char **fallbacks = allocate(count * sizeof *fallbacks);
    for (uint32_t i = 0; i < count; i++)
        fallbacks[i] = builder->doubts[i] ? regexes[i] : NULL;
    uint64_t at = 0;
    int result = hyperscan_add(builder, fallbacks, &at, error);
    builder->table->regexes.fallbacks_at = at;
    free(fallbacks);
    return result;
}

int regexes_build(struct table_builder *builder, struct error *error)
{
    const struct lines *lines = builder->lines;
    char **regexes = allocate(lines->count * sizeof *regexes);
    FOR_EACH_LINE (lines)
        regexes[line - lines->items] = must(strndup(line_text(lines, line), line->size));
    uint64_t at = 0;
    int result = hyperscan_add(builder, regexes, &at, error);
    builder->table->hyperscan_at = at;
    if (result == 0) {
        warn_of_slashes(lines, regexes);
        builder->doubts = allocate(lines->count * sizeof *builder->doubts);
        regexes_compile(builder, regexes, lines->count, DFAS_MAX_BYTES, builder->doubts);
        result = add_fallbacks(builder, regexes, error);
    }
    hyperscan_free_patterns(builder, regexes);
    return result;
}
