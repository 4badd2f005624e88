/* Tables with a header: abuse.ch's CSV files, Zeek's intel files and their like. */
#include <csv.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "lists/feed/layouts.h"
#include "lists/feed/record.h"

/* Which column each field is in. */
struct header {
    unsigned count;
    unsigned value_count; /* of the columns that could hold the indicators */
    const struct column *columns[FIELDS];
    unsigned places[FIELDS];
};

struct table_reading {
    struct feed *feed;
    struct header header;
    unsigned kind; /* of its values */
    int result;
    bool is_in_row; /* a quoted cell goes on in the next line */
    unsigned cell_count;
    size_t row_bytes;
    struct record record;
    char cells[FIELDS][LIST_LINE_MAX_BYTES];
};

/* A row may have a cell with its type, which reads like a column's name. */
static bool is_data(struct span cell)
{
    cell = span_trim(cell, "# \t\"");
    return span_has(cell, "://") ||
           (cell.size && isdigit((unsigned char)*cell.at) && span_has(cell, ":")) ||
           (span_has(cell, ".") && !span_has(cell, " ") && !span_starts(cell, "meta."));
}

static bool is_wanted(const struct feed *feed, const struct column *column)
{
    return !feed || column->field != FIELD_VALUE || column->kind == ENTRY_ANY ||
           feed_wants(feed, column->kind);
}

static bool is_better(const struct feed *feed, const struct column *column,
                      const struct column *other)
{
    return !other || (is_wanted(feed, column) == is_wanted(feed, other) ? column < other
                                                                        : is_wanted(feed, column));
}

/* A column's name has no delimiter in it. The feed may be NULL. */
static struct header read_header(const struct feed *feed, struct span line, char delimiter)
{
    struct header header = {0};
    const struct column *first = NULL;
    for (; line.size; header.count++) {
        struct span cell = span_cut(&line, (char[]){delimiter, '\0'});
        const struct column *column = column_find(cell);
        if (is_data(cell))
            return (struct header){0};
        first = header.count ? first : column;
        header.value_count += column && column->field == FIELD_VALUE && is_wanted(feed, column);
        if (column && is_better(feed, column, header.columns[column->field])) {
            header.columns[column->field] = column;
            header.places[column->field] = header.count;
        }
    }
    const struct column *value = header.columns[FIELD_VALUE];
    /* After a column of one kind, and with no type, "ioc" says what the indicator is of. */
    if (value && strcmp(value->name, "ioc") == 0 && first && first->field == FIELD_VALUE &&
        !header.columns[FIELD_TYPE]) {
        value = header.columns[FIELD_VALUE] = first;
        header.places[FIELD_VALUE] = 0;
    }
    if (value && strcmp(value->name, "start") != 0)
        header.columns[FIELD_END] = NULL;
    else if (!header.columns[FIELD_END])
        header.columns[FIELD_VALUE] = NULL;
    return header;
}

unsigned table_count_columns(struct span line, char delimiter)
{
    struct header header = read_header(NULL, line, delimiter);
    return header.columns[FIELD_VALUE] ? header.count : 0;
}

static void take_cell(void *cell, size_t size, void *context)
{
    struct table_reading *reading = context;
    size = MIN(size, sizeof reading->cells[0]);
    for (int i = 0; i < FIELDS && size; i++)
        if (reading->header.columns[i] && reading->header.places[i] == reading->cell_count)
            reading->record.fields[i] = (struct span){memcpy(reading->cells[i], cell, size), size};
    reading->cell_count++;
}

static void take_row(int end, void *context)
{
    struct table_reading *reading = context;
    const struct header *header = &reading->header;
    (void)end;
    reading->is_in_row = false;
    for (int i = FIELD_VALUE; i < FIELDS && !reading->result; i++)
        if (header->columns[i] && header->places[i] >= reading->cell_count)
            reading->result = fail_usage(
                reading->feed->error, "%s:%u: the row ends before its column \"%s\"",
                reading->feed->text->path, reading->record.number, header->columns[i]->name);
    /* Files that were joined have their header again. */
    if (!reading->result &&
        column_find(reading->record.fields[FIELD_VALUE]) != header->columns[FIELD_VALUE])
        reading->result = record_add(reading->feed, reading->record);
}

static bool is_quoted_badly(struct csv_parser *parser, struct table_reading *reading,
                            struct span line)
{
    return csv_parse(parser, line.at, line.size, take_cell, take_row, reading) != line.size ||
           csv_parse(parser, "\n", 1, take_cell, take_row, reading) != 1;
}

/* A spreadsheet quotes the cells of a comment too, but a row may start with a hashtag. */
static bool is_comment(struct span line, char delimiter)
{
    struct span bare = span_trim(line, " \t,;\"");
    bool is_hashtag = span_starts(line, "\"#") && bare.size > 1 &&
                      isalnum((unsigned char)bare.at[1]) && span_has(bare, "\"");
    return !bare.size || (*bare.at == '#' && !is_hashtag) ||
           span_starts(line, delimiter == ';' ? "; " : ";");
}

/* Where no cell opens with a quote, one within a cell is plain text. */
static bool has_quoted_cell(struct span line, char delimiter)
{
    bool has = false;
    while (line.size && !has)
        has = span_starts(span_trim(span_cut(&line, (char[]){delimiter, '\0'}), " \t"), "\"");
    return has;
}

static int read_rows(struct table_reading *reading, struct csv_parser *parser,
                     struct line_cursor cursor)
{
    struct feed *feed = reading->feed;
    struct span first = {0};
    while (!reading->result && list_text_next(feed->text, &cursor)) {
        if (!reading->is_in_row) {
            char delimiter = (char)csv_get_delim(parser);
            if (is_comment(cursor.line, delimiter))
                continue;
            csv_set_opts(parser, has_quoted_cell(cursor.line, delimiter) ? CSV_STRICT : 0);
            first = cursor.line;
            reading->record = (struct record){.kind = reading->kind, .number = cursor.number};
            reading->cell_count = 0;
            reading->row_bytes = 0;
            reading->is_in_row = true;
        }
        if ((reading->row_bytes += cursor.line.size + 1) > LIST_LINE_MAX_BYTES + 1 ||
            is_quoted_badly(parser, reading, cursor.line))
            break;
    }
    if (reading->is_in_row)
        return feed_refuse(feed, reading->record.number, first,
                           "has a quote that is out of place or never closed");
    return reading->result;
}

int read_table(struct feed *feed, const struct layout *layout)
{

    struct header header = read_header(feed, layout->header.line, layout->delimiter);
    const struct column *value = header.columns[FIELD_VALUE];
    if (!value)
        return fail_usage(feed->error, "%s has no column of %s", feed->text->path,
                          list_names[feed->list]);
    if (header.value_count > 1)
        log_warning("%s has %u columns that may hold indicators, and only \"%s\" is read",
                    feed->text->path, header.value_count, value->name);
    struct table_reading *reading = must(malloc(sizeof *reading));
    struct csv_parser parser;
    reading->feed = feed;
    reading->header = header;
    reading->kind = value->kind;
    reading->result = 0;
    reading->is_in_row = false;
    csv_init(&parser, CSV_STRICT);
    csv_set_delim(&parser, (unsigned char)layout->delimiter);
    csv_set_quote(&parser, layout->has_quotes ? '"' : '\0');
    int result = read_rows(reading, &parser, layout->header);
    csv_free(&parser);
    free(reading);
    return result;
}
