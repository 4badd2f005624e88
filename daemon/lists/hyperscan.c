#include "lists/hyperscan.h"

#include <stdlib.h>
#include <string.h>

#include <hs.h>

#include "base/clock.h"
#include "base/subprocess.h"

struct request {
    const struct table_builder *builder;
    char *const *patterns;
};

/* The database follows this, or else Hyperscan's complaint. */
struct outcome {
    int32_t compiled;
    int32_t culprit; /* a line's index, or negative */
};

static void compile(FILE *out, const void *context)
{
    const struct request *request = context;
    unsigned line_count = request->builder->lines->count;
    const char **patterns = allocate(line_count * sizeof *patterns);
    unsigned *flags = allocate(line_count * sizeof *flags);
    unsigned *entries = allocate(line_count * sizeof *entries);
    unsigned count = 0;
    for (unsigned i = 0; i < line_count; i++) {
        patterns[count] = request->patterns[i];
        flags[count] = HS_FLAG_SINGLEMATCH | (request->builder->nocase ? HS_FLAG_CASELESS : 0);
        entries[count] = i + 1;
        count += patterns[count] != NULL;
    }
    hs_database_t *database;
    hs_compile_error_t *refusal = NULL;
    struct bytes image;
    if (hs_compile_multi(patterns, flags, entries, count, HS_MODE_BLOCK, NULL, &database,
                         &refusal) != HS_SUCCESS) {
        int culprit = refusal->expression < 0 ? -1 : (int)entries[refusal->expression] - 1;
        fwrite(&(struct outcome){false, culprit}, sizeof(struct outcome), 1, out);
        fputs(refusal->message, out);
    } else if (hs_serialize_database(database, &image.data, &image.size) == HS_SUCCESS) {
        fwrite(&(struct outcome){true, 0}, sizeof(struct outcome), 1, out);
        fwrite(image.data, 1, image.size, out);
    }
    free(patterns);
    free(flags);
    free(entries);
}

static int refuse(const struct lines *lines, int culprit, const char *message, struct error *error)
{
    if (culprit < 0 || (unsigned)culprit >= lines->count)
        return fail_usage(error, "%s: Hyperscan cannot compile the list: %s", lines->path, message);
    /* Hyperscan's own advice is a flag that a list cannot give. */
    char *complaint = strstr(message, "matches empty buffer")
                          ? text_copy("matches an empty payload")
                          : text_format("is refused by Hyperscan: %s", message);
    line_refuse(lines, &lines->items[culprit], complaint, error);
    free(complaint);
    return -1;
}

static int take_outcome(struct table_builder *builder, struct bytes output, uint64_t *at,
                        struct error *error)
{
    const struct outcome *outcome = (const struct outcome *)output.data;
    struct bytes rest = {output.data + sizeof *outcome, output.size - sizeof *outcome};
    if (output.size < sizeof *outcome)
        return fail(error, "%s: Hyperscan ran out of memory", builder->lines->path);
    if (!outcome->compiled)
        return refuse(builder->lines, outcome->culprit, rest.data, error);
    /* A database aligns itself by its address, so it is unpacked where that will not change. */
    size_t size = 0;
    hs_serialized_database_size(rest.data, rest.size, &size);
    void *database = allocate(size);
    hs_error_t status = hs_deserialize_database_at(rest.data, rest.size, database);
    *at = builder_add(builder, database, size);
    free(database);
    return status == HS_SUCCESS ? 0 : fail(error, "Hyperscan failed with status %d", status);
}

/* The compiler can take minutes and gigabytes, and cannot be interrupted, so it runs in a child. */
int hyperscan_add(struct table_builder *builder, char *const patterns[], uint64_t *at,
                  struct error *error)
{
    bool has_any = false;
    for (uint32_t i = 0; i < builder->lines->count; i++)
        has_any |= patterns[i] != NULL;
    if (!has_any)
        return 0;
    const char *path = builder->lines->path;
    struct bytes output;
    switch (subprocess_run(compile, &(struct request){builder, patterns},
                           HYPERSCAN_TIME_LIMIT_S * SECOND, &output, error)) {
    case SUBPROCESS_DONE:
        break;
    case SUBPROCESS_FAILED:
        return -1;
    case SUBPROCESS_DIED:
        return fail_usage(error, "%s: Hyperscan crashed or ran out of memory on the list", path);
    case SUBPROCESS_TOO_SLOW:
        return fail_usage(error, "%s: Hyperscan needs more than %d s to compile the list", path,
                          HYPERSCAN_TIME_LIMIT_S);
    }
    int result = take_outcome(builder, output, at, error);
    free(output.data);
    return result;
}

void hyperscan_free_patterns(const struct table_builder *builder, char *patterns[])
{
    for (uint32_t i = 0; i < builder->lines->count; i++)
        free(patterns[i]);
    free(patterns);
}
