/* The layouts in which feeds are published, and how a file's is told. */
#pragma once

#include "lists/feed/feed.h"

struct layout;
typedef int layout_reader(struct feed *feed, const struct layout *layout);

struct layout {
    const char *name; /* with its article */
    layout_reader *read;
    bool is_distinct; /* no list of strings would look like it by chance */

    /* A table's, without any comment sign; or a blocklist's title; or zeros. */
    struct line_cursor header;

    /* For a table. */
    char delimiter;
    bool has_quotes;
};

layout_reader read_plain, read_table, read_json, read_adblock, read_rpz, read_dnsmasq;

/* By its first lines. */
void layout_detect(const struct list_text *text, struct layout *layout);

/* Fails for a web page or an IDS's rules, which no list can be. */
int layout_refuse_others(const struct list_text *text, enum list_kind kind, struct error *error);

/* A line without the blanks, quotes and empty cells that a spreadsheet leaves around it. */
struct span layout_bare_line(struct span line);

/* Returns how many columns the line has, or 0 unless it names one that holds indicators. */
unsigned table_count_columns(struct span line, char delimiter);
