/* Tables with a header: abuse.ch's CSV files, Zeek's intel files and their like. */
#include <csv.h>
#include <stdlib.h>
#include <string.h>

#include "lists/feed/layouts.h"
#include "lists/feed/record.h"

/* Which column each field is in. */
struct header {
    unsigned count;
    const struct column *columns[FIELDS];
    unsigned places[FIELDS];
};

struct table_reading {
    struct feed *feed;
    struct header header;
    int result;
    bool is_in_row; /* a quoted cell goes on in the next line */
    unsigned cell_count;
    size_t row_bytes;
    struct record record;
    char cells[FIELDS][LIST_LINE_MAX_BYTES];
};

/* A column's name has no delimiter in it. */
static struct header read_header(struct span line, char delimiter)
{
    struct header header = {0};
    for (; line.size; header.count++) {
        const struct column *column = column_find(span_cut(&line, (char[]){delimiter, '\0'}));
        if (column && (!header.columns[column->field] || column < header.columns[column->field])) {
            header.columns[column->field] = column;
            header.places[column->field] = header.count;
        }
    }
    const struct column *value = header.columns[FIELD_VALUE];
    if (value && strcmp(value->name, "start") != 0)
        header.columns[FIELD_END] = NULL;
    else if (!header.columns[FIELD_END])
        header.columns[FIELD_VALUE] = NULL;
    return header;
}

unsigned table_count_columns(struct span line, char delimiter)
{
    struct header header = read_header(line, delimiter);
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

static int read_rows(struct table_reading *reading, struct csv_parser *parser,
                     struct line_cursor cursor)
{
    struct feed *feed = reading->feed;
    struct span first = {0};
    while (!reading->result && list_text_next(feed->text, &cursor)) {
        if (!reading->is_in_row) {
            struct span bare = span_trim(cursor.line, " \t,;\"");
            if (!bare.size || *bare.at == '#')
                continue;
            first = cursor.line;
            reading->record = (struct record){.kind = reading->header.columns[FIELD_VALUE]->kind,
                                              .number = cursor.number};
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
    if (list_text_check_lines(feed->text, feed->error))
        return -1;
    struct table_reading *reading = must(malloc(sizeof *reading));
    struct csv_parser parser;
    reading->feed = feed;
    reading->header = read_header(layout->header.line, layout->delimiter);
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
