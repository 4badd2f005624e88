/* From the counters' JSON to Prometheus's text format, by the table of counters.
 *
 * A metric's samples must be written together, so the walk follows the table and carries all of a
 * row's values at once. They are in an object whose keys are their labels, such as rule="dns". */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "stats/stats.h"
#include "stats/table.h"

static char *add_label(const char *labels, const char *name, const char *value)
{
    struct bytes text;
    FILE *out = must(open_memstream(&text.data, &text.size));
    fprintf(out, "%s%s%s=\"", labels, *labels ? "," : "", name);
    for (const char *at = value; *at; at++) {
        if (strchr("\\\"\n", *at))
            fputc('\\', out);
        fputc(*at == '\n' ? 'n' : *at, out);
    }
    fputc('"', out);
    fclose(out);
    return must(text.data);
}

/* The row's values within each of `objects`. The caller releases the result. */
static json_t *values_of(const struct stat_row *row, json_t *objects)
{
    json_t *values = must(json_object());
    for (void *at = json_object_iter(objects); at; at = json_object_iter_next(objects, at)) {
        const char *labels = json_object_iter_key(at);
        json_t *value = json_object_get(json_object_iter_value(at), row->key);
        if (!row->label && !json_is_null(value))
            json_object_set(values, labels, value);
        for (void *member = row->label ? json_object_iter(value) : NULL; member;
             member = json_object_iter_next(value, member)) {
            char *more = add_label(labels, row->label, json_object_iter_key(member));
            json_object_set(values, more, json_object_iter_value(member));
            free(more);
        }
    }
    return values;
}

static void write_sample(FILE *out, const struct stat_row *row, const char *labels,
                         const json_t *value)
{
    /* A text can only be a label, on a sample that is always 1. */
    char *all = json_is_string(value) ? add_label(labels, row->key, json_string_value(value))
                                      : text_copy(labels);
    fprintf(out, "gpucap_%s%s%s%s ", row->metric, *all ? "{" : "", all, *all ? "}" : "");
    if (json_is_real(value))
        fprintf(out, "%.17g\n", json_real_value(value));
    else
        fprintf(out, "%" JSON_INTEGER_FORMAT "\n",
                json_is_integer(value) ? json_integer_value(value) : !json_is_false(value));
    free(all);
}

static void write_metric(FILE *out, const struct stat_row *row, json_t *values)
{
    bool is_gauge = row->kind == STAT_LEVEL || row->kind == STAT_SECONDS ||
                    row->kind == STAT_FLAG || row->kind == STAT_TEXT;
    fprintf(out, "# HELP gpucap_%s %s\n", row->metric, row->help);
    fprintf(out, "# TYPE gpucap_%s %s\n", row->metric, is_gauge ? "gauge" : "counter");
    for (void *at = json_object_iter(values); at; at = json_object_iter_next(values, at))
        write_sample(out, row, json_object_iter_key(at), json_object_iter_value(at));
}

static void write_rows(FILE *out, const struct stat_row rows[], json_t *objects)
{
    for (const struct stat_row *row = rows; row->key; row++) {
        json_t *values = values_of(row, objects);
        if (!row->metric)
            write_rows(out, row->members, values);
        else if (json_object_size(values))
            write_metric(out, row, values);
        json_decref(values);
    }
}

char *stats_metrics(json_t *stats)
{
    struct bytes text;
    FILE *out = must(open_memstream(&text.data, &text.size));
    json_t *unlabelled = must(json_pack("{sO}", "", stats));
    write_rows(out, stat_rows, unlabelled);
    json_decref(unlabelled);
    fclose(out);
    return must(text.data);
}
