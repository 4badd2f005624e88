/* Tables with a header: abuse.ch's CSV files, Zeek's intel files and their like. */
#include <csv.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "lists/feed/layouts.h"
#include "lists/feed/record.h"

struct table_reading {
    struct feed *feed;
    const struct column **columns; /* for each place in a row; NULL where the name means nothing */
    unsigned column_count;
    int result;
    bool has_warned; /* of a comment that may be a row */
    bool is_in_row;  /* a quoted cell goes on in the next line */
    uint32_t number; /* of the row's first line */
    size_t row_bytes;
    struct record record;
    bool is_split;  /* the last cell is the start of one that goes on in the next */
    bool is_reread; /* the row is being read again, since such a cell had no end */
    size_t cell_at; /* where that began */
    size_t cells_size;
    char cells[LIST_LINE_MAX_BYTES];
};

/* A row may have a cell with its type, which reads like a column's name. */
static bool is_data(struct span cell)
{
    cell = span_trim(cell, "# \t\"");
    return span_has(cell, "://") ||
           (cell.size && isdigit((unsigned char)*cell.at) && span_has(cell, ":")) ||
           (span_has(cell, ".") && !span_has(cell, " ") && !span_starts(cell, "meta."));
}

/* A column's name has no delimiter in it. */
static struct span next_name(struct span *line, char delimiter)
{
    return span_cut(line, (char[]){delimiter, '\0'});
}

unsigned table_count_columns(struct span line, char delimiter)
{
    struct record header = {0};
    while (line.size) {
        struct span name = next_name(&line, delimiter);
        if (is_data(name))
            return 0;
        record_put(&header, column_find(name), name, 0);
    }
    return record_names_indicators(&header) ? header.cell_count : 0;
}

static const struct column *next_column(const struct table_reading *reading)
{
    unsigned place = reading->record.cell_count;
    return place < reading->column_count ? reading->columns[place] : NULL;
}

static void append(struct table_reading *reading, struct span text)
{
    size_t size = MIN(text.size, sizeof reading->cells - reading->cells_size);
    if (size && next_column(reading)) {
        memcpy(reading->cells + reading->cells_size, text.at, size);
        reading->cells_size += size;
    }
}

static void finish_cell(struct table_reading *reading)
{
    struct span text = {reading->cells + reading->cell_at, reading->cells_size - reading->cell_at};
    record_put(&reading->record, next_column(reading), text, reading->number);
    reading->cell_at = reading->cells_size;
    reading->is_split = false;
}

/* A spreadsheet takes a quote after a space for text, and so splits that cell at its commas. */
static void take_cell(void *cell, size_t size, void *context)
{
    struct table_reading *reading = context;
    struct span text = {cell, size};
    if (reading->is_split)
        append(reading, span_of(","));
    append(reading, text);
    if (reading->is_split)
        reading->is_split = !span_ends(text, "\"");
    else
        reading->is_split = !reading->is_reread && size >= 2 && memcmp(cell, " \"", 2) == 0 &&
                            !memchr(text.at + 2, '"', size - 2);
    if (!reading->is_split)
        finish_cell(reading);
}

/* A row may lack its context, and some of several indicators, but nothing that narrows them. */
static int finish_row(struct table_reading *reading)
{
    struct record *record = &reading->record;
    if ((reading->is_reread = reading->is_split))
        return 0;
    while (record->cell_count < reading->column_count) {
        const struct column *column = reading->columns[record->cell_count];
        if (record_wants(record, column) &&
            (column->field > FIELD_VALUE || (column->field == FIELD_VALUE && !record->value_count)))
            return fail_usage(reading->feed->error, "%s:%u: the row ends before its column \"%s\"",
                              reading->feed->text->path, reading->number, column->name);
        record_put(record, column && column->field == FIELD_VALUE ? column : NULL, span_of(""),
                   reading->number);
    }
    /* Files that were joined have their header again. */
    return column_find(record->values[0].text) == record->values[0].column
               ? 0
               : record_add(reading->feed, record);
}

static void take_row(int end, void *context)
{
    struct table_reading *reading = context;
    (void)end;
    reading->is_in_row = false;
    reading->result = reading->result ? reading->result : finish_row(reading);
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

static void take_header(struct table_reading *reading, struct span names, char delimiter)
{
    free(reading->columns);
    reading->column_count = table_count_columns(names, delimiter);
    reading->columns = must(calloc(reading->column_count + 1, sizeof *reading->columns));
    for (unsigned i = 0; i < reading->column_count; i++)
        reading->columns[i] = column_find(next_name(&names, delimiter));
}

/* Its first cell could be a hashtag, or a spreadsheet's #N/A. */
static bool may_be_row(const struct table_reading *reading, struct span line, char delimiter)
{
    if (line.size < 2 || *line.at != '#' || !isalpha((unsigned char)line.at[1]) ||
        reading->columns[0])
        return false;
    bool has_data = false;
    unsigned count = 0;
    for (; line.size; count++)
        has_data |= is_data(next_name(&line, delimiter));
    return has_data && count >= reading->column_count;
}

/* Zeek's files may have been joined, and each has its own columns. */
static void take_comment(struct table_reading *reading, struct line_cursor cursor, char delimiter)
{
    struct span line = cursor.line;
    if (span_is(span_trim(next_name(&line, delimiter), "\""), "#fields") &&
        table_count_columns(line, delimiter)) {
        take_header(reading, line, delimiter);
    } else if (!reading->has_warned && may_be_row(reading, cursor.line, delimiter)) {
        reading->has_warned = true;
        log_warning("%s:%u is taken for a comment, as is each line that starts with #; if it is a "
                    "row, put its first cell in quotes",
                    reading->feed->text->path, cursor.number);
    }
}

static int read_rows(struct table_reading *reading, struct csv_parser *parser,
                     struct line_cursor cursor)
{
    struct feed *feed = reading->feed;
    struct span first = {0};
    for (struct line_cursor before_row = cursor;
         !reading->result && list_text_next(feed->text, &cursor);) {
        if (!reading->is_in_row) {
            char delimiter = (char)csv_get_delim(parser);
            if (is_comment(cursor.line, delimiter)) {
                take_comment(reading, cursor, delimiter);
                before_row = cursor;
                continue;
            }
            csv_set_opts(parser, has_quoted_cell(cursor.line, delimiter) ? CSV_STRICT : 0);
            first = cursor.line;
            reading->record = (struct record){0};
            reading->number = cursor.number;
            reading->cells_size = reading->cell_at = 0;
            reading->row_bytes = 0;
            reading->is_in_row = true;
        }
        if ((reading->row_bytes += cursor.line.size + 1) > LIST_LINE_MAX_BYTES + 1 ||
            is_quoted_badly(parser, reading, cursor.line))
            break;
        if (reading->is_in_row)
            continue;
        cursor = before_row = reading->is_split ? before_row : cursor;
        reading->is_split = false;
    }
    if (reading->is_in_row)
        return feed_refuse(feed, reading->number, first,
                           reading->row_bytes > LIST_LINE_MAX_BYTES + 1
                               ? "has a quote that is not closed within the limit of 65536 bytes"
                               : "has a quote that is out of place or never closed");
    return reading->result;
}

int read_table(struct feed *feed, const struct layout *layout)
{
    struct table_reading *reading = must(calloc(1, sizeof *reading));
    struct csv_parser parser;
    reading->feed = feed;
    take_header(reading, layout->header.line, layout->delimiter);
    csv_init(&parser, CSV_STRICT);
    csv_set_delim(&parser, (unsigned char)layout->delimiter);
    csv_set_quote(&parser, layout->has_quotes ? '"' : '\0');
    int result = read_rows(reading, &parser, layout->header);
    csv_free(&parser);
    free(reading->columns);
    free(reading);
    return result;
}
