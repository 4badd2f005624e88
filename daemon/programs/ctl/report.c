#include "programs/ctl/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "programs/client/text.h"
#include "programs/ctl/fields.h"
#include "stats/table.h"

#define HEADING_WIDTH 15
#define MAX_COLUMNS 24

/* Returns the columns that the text took. */
static int print_text(const char *utf8)
{
    char *printable = text_printable(utf8);
    int width = text_width(printable);
    fputs(printable, stdout);
    free(printable);
    return width;
}

static void print_heading(const char *heading)
{
    int width = print_text(heading);
    printf("%*s", MAX(HEADING_WIDTH - width, 1), "");
}

PRINTF_LIKE(2) static void print_line(const char *heading, const char *format, ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    print_heading(heading);
    print_text(text);
    putchar('\n');
}

/* "12", "yes", or for counts by cause "12 (no_block 10, too_long 2)". The caller frees it. */
static char *describe(json_t *value)
{
    if (json_is_string(value))
        return text_copy(json_string_value(value));
    if (json_is_boolean(value))
        return text_copy(json_is_true(value) ? "yes" : "no");
    if (json_is_integer(value))
        return text_format("%" JSON_INTEGER_FORMAT, json_integer_value(value));
    if (json_is_real(value))
        return text_format("%g", json_real_value(value));
    if (!json_is_object(value))
        return text_copy("unknown");

    struct bytes text;
    FILE *out = must(open_memstream(&text.data, &text.size));
    bool any = false;
    fprintf(out, "%.0f", field_total(value));
    for (const char *key = field_first(value); key; key = field_next(value, key)) {
        if (field_number(value, key) == 0)
            continue;
        fprintf(out, "%s%s %.0f", any ? ", " : " (", key, field_number(value, key));
        any = true;
    }
    fputs(any ? ")" : "", out);
    fclose(out);
    return must(text.data);
}

static void print_value(const char *heading, json_t *value)
{
    char *text = describe(value);
    print_line(heading, "%s", text);
    free(text);
}

static void print_buffer(json_t *stats)
{
    const json_t *buffer = json_object_get(stats, "buffer");
    print_line("buffer", "%s of %s in use (%.0f%%)",
               label_size(field_number(buffer, "used_bytes")).text,
               label_size(field_number(buffer, "size_bytes")).text, 100 * field_buffer_fill(stats));
}

static void print_flows(json_t *flows)
{
    if (field_total(flows) != 0)
        print_line("flows", "%.0f tracked, %.0f evictions (%.0f followed), %.0f overflows",
                   field_number(flows, "tracked"), field_number(flows, "evictions"),
                   field_number(flows, "followed_evictions"), field_number(flows, "overflows"));
}

static void print_history(json_t *stats)
{
    const json_t *history = json_object_get(stats, "history");
    json_t *rules = json_object_get(stats, "rules");
    double short_histories = 0;
    for (const char *name = field_first(rules); name; name = field_next(rules, name))
        short_histories += field_number(json_object_get(rules, name), "short_histories");
    if (field_number(history, "wanted_seconds") > 0)
        print_line("history", "reaches %.3f s of %g s, %s of %s in use, %.0f cut short",
                   field_number(history, "reach_seconds"), field_number(history, "wanted_seconds"),
                   label_size(field_number(history, "used_bytes")).text,
                   label_size(field_number(history, "size_bytes")).text, short_histories);
}

static void print_uploads(json_t *destinations)
{
    for (const char *name = field_first(destinations); name;
         name = field_next(destinations, name)) {
        const json_t *counts = json_object_get(destinations, name);
        double uploaded = field_number(counts, "uploaded");
        double backlog = field_number(counts, "upload_backlog");
        double deleted = field_number(counts, "deleted_not_uploaded");
        if (uploaded + backlog + deleted > 0)
            print_line("upload", "%s: backlog %.0f files (%s), %.0f uploaded, %.0f deleted first",
                       name, backlog, label_size(field_number(counts, "upload_backlog_bytes")).text,
                       uploaded, deleted);
    }
}

static void print_tail(json_t *tail)
{
    char *drops = describe(json_object_get(tail, "dropped"));
    print_line("tail", "readers %.0f, sent %.0f, queued %.0f, dropped %s",
               field_number(tail, "readers"), field_number(tail, "sent"),
               field_number(tail, "queued"), drops);
    free(drops);
}

static int width_of(const char *utf8)
{
    char *printable = text_printable(utf8);
    int width = text_width(printable);
    free(printable);
    return width;
}

struct column {
    const char *key;
    int width;
};

/* Returns whether any row holds something in this column. */
static bool measure_column(json_t *rows, struct column *column)
{
    bool used = false;
    column->width = width_of(column->key);
    for (const char *name = field_first(rows); name; name = field_next(rows, name)) {
        json_t *value = field_at(rows, PATH(name, column->key));
        char *text = describe(value);
        int width = width_of(text);
        free(text);
        column->width = MAX(column->width, width);
        used |= json_is_true(value) || field_total(value) != 0;
    }
    return used;
}

/* With no `row`, it prints the headings. */
static void print_row(const char *name, int name_width, json_t *row, const struct column columns[],
                      size_t count)
{
    int used = print_text(name);
    printf("%*s", name_width - used, "");
    for (const struct column *column = columns; column < columns + count; column++) {
        char *text = row ? describe(json_object_get(row, column->key)) : text_copy(column->key);
        printf("  %*s", column->width - width_of(text), "");
        print_text(text);
        free(text);
    }
    putchar('\n');
}

static void print_table(const struct stat_row *list, json_t *rows)
{
    if (!field_first(rows))
        return;
    json_t *first = json_object_get(rows, field_first(rows));
    struct column columns[MAX_COLUMNS];
    size_t count = 0;
    for (const char *key = field_first(first); key && count < MAX_COLUMNS;
         key = field_next(first, key)) {
        const struct stat_row *member = stat_find(list->members, key);
        if (member && member->kind == STAT_BY_QUEUE)
            continue;
        columns[count].key = key;
        bool is_sparse = list->is_sparse || (member && member->is_sparse);
        if (measure_column(rows, &columns[count]) || !is_sparse || count == 0)
            count++;
    }
    int name_width = width_of(list->label);
    for (const char *name = field_first(rows); name; name = field_next(rows, name))
        name_width = MAX(name_width, width_of(name));

    putchar('\n');
    print_row(list->label, name_width, NULL, columns, count);
    for (const char *name = field_first(rows); name; name = field_next(rows, name))
        print_row(name, name_width, json_object_get(rows, name), columns, count);
}

static void print_queues(json_t *ports)
{
    for (const char *name = field_first(ports); name; name = field_next(ports, name)) {
        json_t *queues = field_at(ports, PATH(name, "queues"));
        for (const char *key = field_first(queues); key && json_object_size(queues) > 1;
             key = field_next(queues, key))
            print_line("queue", "%s %s: received %.0f", name, key, field_number(queues, key));
    }
}

/* It follows the answer, so that a newer daemon's counts are shown too. */
void report_stats(json_t *stats)
{
    for (const char *key = field_first(stats); key; key = field_next(stats, key)) {
        const struct stat_row *row = stat_find(stat_rows, key);
        if (strcmp(key, "buffer") == 0)
            print_buffer(stats);
        else if (strcmp(key, "flows") == 0)
            print_flows(json_object_get(stats, key));
        else if (strcmp(key, "history") == 0)
            print_history(stats);
        else if (strcmp(key, "tail") == 0)
            print_tail(json_object_get(stats, key));
        else if (!row || !stat_is_list(row))
            print_value(key, json_object_get(stats, key));
    }
    print_queues(json_object_get(stats, "ports"));
    for (const struct stat_row *row = stat_rows; row->key; row++)
        if (stat_is_list(row))
            print_table(row, json_object_get(stats, row->key));
}

static struct label label_process(const json_t *status, const char *key)
{
    struct label label = {"none"};
    if (field_number(status, key) > 0)
        snprintf(label.text, sizeof label.text, "pid %.0f", field_number(status, key));
    return label;
}

static void print_members(json_t *stats)
{
    json_t *ports = json_object_get(stats, "ports");
    for (const char *name = field_first(ports); name; name = field_next(ports, name))
        print_line("port", "%s: link %s", name,
                   json_is_true(field_at(ports, PATH(name, "link_up"))) ? "up" : "down");

    json_t *rules = json_object_get(stats, "rules");
    size_t set_aside = 0;
    for (const char *name = field_first(rules); name; name = field_next(rules, name))
        set_aside += json_is_true(field_at(rules, PATH(name, "set_aside")));
    print_line("rules", "%zu in use, %zu set aside", json_object_size(rules) - set_aside,
               set_aside);

    json_t *destinations = json_object_get(stats, "destinations");
    for (const char *name = field_first(destinations); name;
         name = field_next(destinations, name)) {
        char *drops = describe(field_at(destinations, PATH(name, "dropped")));
        print_line("destination", "%s: sent %.0f, dropped %s", name,
                   field_total(field_at(destinations, PATH(name, "sent"))), drops);
        free(drops);
    }
}

void report_status(json_t *status, json_t *stats)
{
    print_line("state", "%s", field_text(status, "state"));
    const json_t *problems = json_object_get(status, "problems");
    for (size_t i = 0; i < json_array_size(problems); i++)
        print_value("problem", json_array_get(problems, i));
    if (*field_text(status, "last_reload_error"))
        print_line("last reload", "failed: %s", field_text(status, "last_reload_error"));

    print_line("gpucapd", "%s, %s, up %s", field_text(status, "version"),
               label_process(status, "pid").text,
               label_time(field_number(status, "uptime_seconds")).text);
    print_line("settings", "%s, generation %.0f", field_text(status, "settings"),
               field_number(stats, "generation"));
    const char *device = field_text(status, "device");
    print_line("back end", "%s%s%s", field_text(stats, "backend"), *device ? ", " : "", device);
    print_line("workers", "active %s, standby %s, faults %.0f",
               label_process(status, "worker_pid").text, label_process(status, "standby_pid").text,
               field_number(stats, "worker_faults"));
    print_line("packets", "%.0f received, %.0f kept, %.0f filtered, %.0f in flight",
               field_number(stats, "received"), field_number(stats, "kept"),
               field_number(stats, "filtered"), field_number(stats, "in_flight"));
    print_value("dropped", json_object_get(stats, "dropped"));
    print_value("missed", json_object_get(stats, "missed"));
    print_buffer(stats);
    print_flows(json_object_get(stats, "flows"));
    print_history(stats);
    print_members(stats);
    print_uploads(json_object_get(stats, "destinations"));
}
