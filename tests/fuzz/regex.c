/* A libFuzzer target for the regex parser and all that is built from its tree. The input is a
 * regex, a newline and a payload. Any text must be harmless, and what Hyperscan accepts must match
 * as it does there. */
#include <stdlib.h>
#include <string.h>

#include <hs.h>

#include "../unit/lanes.h"
#include "lists/regex/compile.h"

#define REQUIRE(condition) ((condition) ? (void)0 : abort())
/* Hyperscan can take seconds over a larger one. */
#define COMPARED_POOL_BYTES_MOST (4 * KIB)

static int stop(unsigned id, unsigned long long from, unsigned long long to, unsigned flags,
                void *context)
{
    (void)id, (void)from, (void)to, (void)flags, (void)context;
    return 1;
}

static void compare(const char *regex, bool nocase, struct payload payload, uint32_t result)
{
    hs_database_t *database = NULL;
    hs_compile_error_t *refusal = NULL;
    hs_scratch_t *scratch = NULL;
    if (hs_compile(regex, HS_FLAG_SINGLEMATCH | (nocase ? HS_FLAG_CASELESS : 0), HS_MODE_BLOCK,
                   NULL, &database, &refusal) == HS_SUCCESS) {
        REQUIRE(hs_alloc_scratch(database, &scratch) == HS_SUCCESS);
        bool matches = hs_scan(database, (const char *)payload.base, payload.end, 0, scratch, stop,
                               NULL) == HS_SCAN_TERMINATED;
        REQUIRE(result == matches);
    }
    hs_free_compile_error(refusal);
    hs_free_scratch(scratch);
    hs_free_database(database);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *newline = memchr(data, '\n', size);
    if (!newline || newline + 1 == data + size)
        return 0;
    char *regex = must(strndup((const char *)data, (size_t)(newline - data)));
    size_t payload_bytes = (size_t)(data + size - newline - 1);
    uint8_t *text = must(calloc(payload_bytes + PAYLOAD_OVERREAD_BYTES, 1));
    struct payload payload = {memcpy(text, newline + 1, payload_bytes), 0, (uint32_t)payload_bytes};

    struct table_builder builder = {.nocase = size % 4 == 0};
    const char *doubt;
    builder_add(&builder, NULL, sizeof *builder.table);
    regexes_compile(&builder, &regex, 1, size % 3 ? 16 * KIB : 0, &doubt);
    const struct table *table = builder.table;
    uint32_t result = lanes_find_regex(table, payload, 32);
    REQUIRE(result == 0 || result == (doubt ? REGEX_UNSURE : 1));
    if (!doubt && builder.size - table->regexes.pool_at <= COMPARED_POOL_BYTES_MOST)
        compare(regex, builder.nocase, payload, result);
    free(builder.table);
    free(text);
    free(regex);
    return 0;
}
