#include "programs/ctl/view.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "programs/client/text.h"
#include "stats/table.h"

#define BAR_ROWS 2
#define RATE_WIDTH 8
#define TOTAL_WIDTH 16
#define NOTE_WIDTH 10
#define AXIS_WIDTH 7
#define SHORTEST_GRAPH 3
#define TALLEST_GRAPH 12
#define LOWEST_SCREEN_WITH_GRAPH 16
#define FULL_BUFFER 0.8

struct page {
    const struct view *view;
    const struct history *history;
    bool measuring; /* rows are only counted */
    int rows;
    int name_width;
    int graph_height;
};

/* A count's row: its name, rate, total and graph. */
struct count {
    const char *name;
    struct path path;
    int depth;
    bool is_loss;
    const char *alarm; /* or NULL */
};

static int page_height(void)
{
    return MAX(screen_height() - BAR_ROWS, 1);
}

/* Adds a row to the page. Returns its row on the screen, or -1 if it is out of sight. */
static int add_row(struct page *page)
{
    int row = page->rows++ - page->view->scroll;
    return !page->measuring && row >= 0 && row < page_height() ? row + 1 : -1;
}

PRINTF_LIKE(4) static void draw(int row, int column, enum style style, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    screen_text(row, column, INT_MAX, style, text);
}

static double rate_at(const struct page *page, struct path path, int age)
{
    const struct sample *sample = history_sample(page->history, (size_t)age);
    return sample ? field_total(field_at(sample->rates, path)) : 0;
}

static double peak_rate(const struct page *page, struct path path, int samples)
{
    double peak = 0;
    for (int age = 0; age < samples; age++)
        peak = MAX(peak, rate_at(page, path, age));
    return peak;
}

/* One row of a graph that reaches the right edge, where the newest sample is. */
static void draw_graph_row(const struct page *page, int row, int column, enum style style,
                           struct path path, int height, int rows_below)
{
    int samples = row < 0 ? 0 : screen_width() - column;
    double peak = peak_rate(page, path, samples);
    for (int age = 0; age < samples && peak > 0; age++)
        screen_level(row, screen_width() - 1 - age, style,
                     rate_at(page, path, age) / peak * height - rows_below);
}

static void add_graph(struct page *page)
{
    if (!page->graph_height)
        return;
    int samples = MIN(MAX(screen_width() - AXIS_WIDTH, 0), HISTORY_LENGTH);
    draw(add_row(page), 0, STYLE_HEADING, "Packets received a second, over the last %s",
         label_time((double)page->view->interval_ns * samples / SECOND).text);
    for (int below = page->graph_height - 1; below >= 0; below--) {
        int row = add_row(page);
        struct label mark = {""};
        if (below == 0 || below == page->graph_height - 1)
            mark = label_rate(below ? peak_rate(page, PATH("received"), samples) : 0);
        draw(row, 0, STYLE_PLAIN, "%*s|", AXIS_WIDTH - 1, mark.text);
        draw_graph_row(page, row, AXIS_WIDTH, STYLE_GRAPH, PATH("received"), page->graph_height,
                       below);
    }
}

/* Draws the two numbers after a name, or as many as fit whole. Returns the column after them. */
static int draw_numbers(const struct page *page, int row, enum style style, const char *rate,
                        const char *total)
{
    int column = page->name_width;
    draw(row, column, style, "%*s", RATE_WIDTH, rate);
    column += RATE_WIDTH;
    if (column + TOTAL_WIDTH <= screen_width()) {
        draw(row, column, style, "%*s", TOTAL_WIDTH, total);
        column += TOTAL_WIDTH;
    }
    return column + 2;
}

static void add_heading(struct page *page, const char *title)
{
    int row = add_row(page);
    screen_text(row, 0, page->name_width, STYLE_HEADING, title);
    draw_numbers(page, row, STYLE_HEADING, "/s", "total");
}

static void add_count(struct page *page, struct count count)
{
    int row = add_row(page);
    if (row < 0)
        return;
    json_t *value = field_at(page->history->stats, count.path);
    bool known = value && !json_is_null(value);
    double rate = rate_at(page, count.path, 0);
    enum style style = count.alarm || (count.is_loss && rate > 0) ? STYLE_ALARM : STYLE_PLAIN;
    struct label total = {"unknown"};
    if (known)
        snprintf(total.text, sizeof total.text, "%.0f", field_total(value));

    int indent = 1 + 2 * count.depth;
    screen_text(row, indent, page->name_width - indent, style, count.name);
    int column = draw_numbers(
        page, row, style, known && history_sample(page->history, 0) ? label_rate(rate).text : "-",
        total.text);
    if (count.alarm) {
        screen_text(row, column, NOTE_WIDTH, STYLE_ALARM, count.alarm);
        column += NOTE_WIDTH;
    }
    draw_graph_row(page, row, column, count.is_loss ? STYLE_ALARM : STYLE_GRAPH, count.path, 1, 0);
}

/* A row for each count of an object that is above zero, other than its headline. `rows` describes
 * the counts, or is NULL if they are the causes of a loss. */
static void add_details(struct page *page, struct path path, const struct stat_row rows[])
{
    json_t *counts = field_at(page->history->stats, path);
    size_t last = 0;
    while (path.keys[last])
        last++;
    for (const char *key = field_first(counts); key; key = field_next(counts, key)) {
        const struct stat_row *row = stat_find(rows, key);
        path.keys[last] = key;
        if (field_number(counts, key) > 0 && !(row && row->is_headline))
            add_count(page,
                      (struct count){key, path, .depth = 1, .is_loss = row ? row->is_loss : !rows});
    }
}

/* A level, unlike a count, has no rate. */
static void add_level(struct page *page, const char *name, int depth, double level)
{
    int row = add_row(page);
    int indent = 1 + 2 * depth;
    struct label label;
    snprintf(label.text, sizeof label.text, "%.0f", level);
    screen_text(row, indent, page->name_width - indent, STYLE_PLAIN, name);
    draw_numbers(page, row, STYLE_PLAIN, "", label.text);
}

static void add_buffer(struct page *page)
{
    json_t *stats = page->history->stats;
    double fill = field_buffer_fill(stats);
    bool full = fill >= FULL_BUFFER;
    struct label share;
    char size[sizeof share.text + sizeof "of "];
    snprintf(share.text, sizeof share.text, "%.0f%%", 100 * fill);
    snprintf(size, sizeof size, "of %s",
             label_size(field_total(field_at(stats, PATH("buffer", "size_bytes")))).text);

    int row = add_row(page);
    screen_text(row, 0, page->name_width, STYLE_HEADING, "Buffer");
    int column = draw_numbers(page, row, full ? STYLE_ALARM : STYLE_PLAIN, share.text, size);
    for (int age = 0; age < screen_width() - column; age++) {
        const struct sample *sample = history_sample(page->history, (size_t)age);
        if (sample)
            screen_level(row, screen_width() - 1 - age,
                         sample->buffer_fill >= FULL_BUFFER ? STYLE_ALARM : STYLE_GRAPH,
                         sample->buffer_fill);
    }
}

static void add_problems(struct page *page)
{
    const json_t *status = page->history->status;
    const json_t *problems = json_object_get(status, "problems");
    for (size_t i = 0; i < json_array_size(problems); i++)
        if (json_is_string(json_array_get(problems, i)))
            draw(add_row(page), 0, STYLE_ALARM, "%s",
                 json_string_value(json_array_get(problems, i)));
    if (*field_text(status, "last_reload_error"))
        draw(add_row(page), 0, STYLE_ALARM, "The last reload failed: %s",
             field_text(status, "last_reload_error"));
}

static void add_totals(struct page *page)
{
    add_heading(page, "Packets");
    for (const struct stat_row *row = stat_rows; row->key; row++) {
        if (!row->is_headline)
            continue;
        add_count(page, (struct count){row->key, PATH(row->key), .is_loss = row->is_loss});
        if (row->kind == STAT_BY_CAUSE)
            add_details(page, PATH(row->key), NULL);
    }
    add_buffer(page);
}

static void add_ports(struct page *page)
{
    json_t *ports = json_object_get(page->history->stats, "ports");
    add_heading(page, "Ports");
    for (const char *name = field_first(ports); name; name = field_next(ports, name)) {
        bool down = json_is_false(field_at(ports, PATH(name, "link_up")));
        add_count(page, (struct count){name, PATH("ports", name, "received"),
                                       .alarm = down ? "link down" : NULL});
        add_details(page, PATH("ports", name), stat_find(stat_rows, "ports")->members);
    }
}

static void add_destinations(struct page *page)
{
    json_t *all = json_object_get(page->history->stats, "destinations");
    if (field_first(all))
        add_heading(page, "Destinations");
    for (const char *name = field_first(all); name; name = field_next(all, name)) {
        add_count(page, (struct count){name, .path = PATH("destinations", name, "sent")});
        /* Always there, or the rows below would jump as the queue empties and fills. */
        add_level(page, "queued", 1, field_total(field_at(all, PATH(name, "queued"))));
        add_details(page, PATH("destinations", name, "dropped"), NULL);
    }
}

struct ranked_rule {
    const char *name;
    double rate;
    double total;
};

static int compare_rules(const void *left, const void *right)
{
    const struct ranked_rule *one = left;
    const struct ranked_rule *other = right;
    if (one->rate != other->rate)
        return one->rate > other->rate ? -1 : 1;
    if (one->total != other->total)
        return one->total > other->total ? -1 : 1;
    return strcmp(one->name, other->name);
}

static void add_rules(struct page *page)
{
    json_t *rules = json_object_get(page->history->stats, "rules");
    struct ranked_rule *ranked = allocate(json_object_size(rules) * sizeof *ranked);
    size_t count = 0;
    for (const char *name = field_first(rules); name; name = field_next(rules, name))
        ranked[count++] =
            (struct ranked_rule){name, rate_at(page, PATH("rules", name, "packets"), 0),
                                 field_total(field_at(rules, PATH(name, "packets")))};
    if (page->view->busiest_first)
        qsort(ranked, count, sizeof *ranked, compare_rules);

    add_heading(page, "Rules");
    for (size_t i = 0; i < count; i++) {
        const char *name = ranked[i].name;
        bool set_aside = json_is_true(field_at(rules, PATH(name, "set_aside")));
        add_count(page, (struct count){name, PATH("rules", name, "packets"),
                                       .alarm = set_aside ? "set aside" : NULL});
        add_details(page, PATH("rules", name), stat_find(stat_rows, "rules")->members);
    }
    free(ranked);
}

static void lay_out(struct page *page, bool measuring)
{
    page->measuring = measuring;
    page->rows = 0;
    add_problems(page);
    add_graph(page);
    add_totals(page);
    add_ports(page);
    add_destinations(page);
    add_rules(page);
}

static void draw_bars(const struct page *page)
{
    const struct view *view = page->view;
    const json_t *status = page->history->status;
    const json_t *stats = page->history->stats;
    if (view->trouble)
        draw(0, 0, STYLE_ALARM, "Waiting: %s", view->trouble);
    else
        draw(0, 0, STYLE_BAR, "gpucapd %s  up %s  generation %.0f  faults %.0f  %s  %s",
             field_text(status, "state"), label_time(field_number(status, "uptime_seconds")).text,
             field_number(stats, "generation"), field_number(stats, "worker_faults"),
             field_text(stats, "backend"), field_text(status, "device"));
    if (screen_height() <= BAR_ROWS)
        return;
    char position[80] = "";
    if (page->rows > page_height())
        snprintf(position, sizeof position, "  arrows scroll: rows %d-%d of %d", view->scroll + 1,
                 view->scroll + page_height(), page->rows);
    draw(screen_height() - 1, 0, STYLE_BAR, "q quit  s %s%s",
         view->busiest_first ? "rules in order" : "busiest rules first", position);
}

void view_draw(struct view *view, const struct history *history)
{
    struct page page = {view, history, .name_width = MIN(MAX(screen_width() / 4, 13), 40)};
    /* The graph takes the rows that the counts leave over, less one for its title. */
    lay_out(&page, true);
    if (screen_height() >= LOWEST_SCREEN_WITH_GRAPH)
        page.graph_height = MIN(MAX(page_height() - page.rows - 1, SHORTEST_GRAPH), TALLEST_GRAPH);
    lay_out(&page, true);
    view->scroll = MAX(MIN(view->scroll, page.rows - page_height()), 0);

    screen_erase();
    lay_out(&page, false);
    draw_bars(&page);
    screen_show();
}

void view_press(struct view *view, enum key key)
{
    switch (key) {
    case PRESS_SORT:
        view->busiest_first = !view->busiest_first;
        break;
    case PRESS_UP:
        view->scroll--;
        break;
    case PRESS_DOWN:
        view->scroll++;
        break;
    case PRESS_PAGE_UP:
        view->scroll -= page_height();
        break;
    case PRESS_PAGE_DOWN:
        view->scroll += page_height();
        break;
    case PRESS_HOME:
        view->scroll = 0;
        break;
    case PRESS_END:
        view->scroll = INT_MAX / 2;
        break;
    default:
        break;
    }
}
