#include "lists/list.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "lists/builder.h"
#include "lists/read.h"
#include "lists/unseen.h"

/* The most that building takes, for each entry and each byte of text, but for a trie's links. */
#define BUILD_BYTES_AN_ENTRY 180
#define BUILD_BYTES_A_BYTE 3
/* And for automata, about this much more for each byte, until their limits stop them. */
#define AUTOMATA_BYTES_A_BYTE 128
#define AUTOMATA_BYTES_MOST GIB

static int indicators_build(struct table_builder *builder, struct error *error)
{
    return addresses_build(builder, error) || domains_build(builder, error) ? -1 : 0;
}

static int (*const builders[LIST_KINDS])(struct table_builder *builder, struct error *error) = {
    [LIST_ADDRESSES] = addresses_build,   [LIST_DOMAINS] = domains_build,
    [LIST_STRINGS] = strings_build,       [LIST_REGEXES] = regexes_build,
    [LIST_INDICATORS] = indicators_build,
};

static struct list *loaded;
static uint64_t last_serial;
static pthread_mutex_t loaded_lock = PTHREAD_MUTEX_INITIALIZER;

bool list_is(const struct list *list, const struct paths *paths, enum list_kind kind, bool nocase)
{
    return list->kind == kind && list->nocase == nocase &&
           paths_are_same(&list->lines.files, paths);
}

static bool is_same(const struct list *one, const struct list *other)
{
    return one->kind == other->kind && one->nocase == other->nocase &&
           lines_are_same(&one->lines, &other->lines);
}

static struct list *share_same(const struct list *fresh)
{
    pthread_mutex_lock(&loaded_lock);
    struct list *list = loaded;
    while (list && !is_same(list, fresh))
        list = list->next;
    if (list)
        list->users++;
    pthread_mutex_unlock(&loaded_lock);
    return list;
}

static int build(struct list *list, struct error *error)
{
    const struct lines *lines = &list->lines;
    struct table_builder builder = {.lines = lines, .nocase = list->nocase};
    builder_add(&builder, NULL, sizeof *builder.table);
    FOR_EACH_LINE (lines)
        builder.table->kinds |= line->kind ? 1u << line->kind : 0;
    size_t needed_bytes =
        (size_t)lines->count * BUILD_BYTES_AN_ENTRY + lines->size * BUILD_BYTES_A_BYTE;
    if (list->kind == LIST_REGEXES)
        needed_bytes += MIN(lines->size * AUTOMATA_BYTES_A_BYTE, AUTOMATA_BYTES_MOST);
    bool failed = shared_check_available("list", needed_bytes, error) ||
                  builders[list->kind](&builder, error) ||
                  shared_create(&list->table, "list", builder.size, SHARED_READ_ONLY, error);
    if (!failed)
        memcpy(list->table.data, builder.table, builder.size);
    for (size_t i = 0; i < COUNT_OF(list->searchers) && !failed; i++)
        failed = searcher_prepare(&list->searchers[i], list->table.data, error);
    list->doubts = builder.doubts;
    free(builder.table);
    return failed ? -1 : 0;
}

static void list_free(struct list *list)
{
    for (size_t i = 0; i < COUNT_OF(list->searchers); i++)
        searcher_clear(&list->searchers[i]);
    shared_release(&list->table);
    lines_clear(&list->lines);
    free(list->doubts);
    free(list);
}

struct list *list_load(const struct paths *paths, enum list_kind kind, bool nocase,
                       struct error *error)
{
    struct list *list = allocate(sizeof *list);
    *list = (struct list){.kind = kind, .nocase = nocase, .users = 1};
    struct list *same = NULL;
    bool has_failed = lines_read(&list->lines, paths, kind, error) ||
                      (!(same = share_same(list)) && build(list, error));
    for (size_t i = 0; !has_failed && i < list->lines.summaries.count; i++)
        log_info("%s", list->lines.summaries.items[i]);
    if (has_failed || same) {
        list_free(list);
        return same;
    }
    if (!list->lines.count)
        log_warning("%s is empty, so it matches nothing", list->lines.path);
    if (list_reads_payloads(kind))
        unseen_warn(&list->lines, kind);
    pthread_mutex_lock(&loaded_lock);
    list->serial = ++last_serial;
    list->next = loaded;
    loaded = list;
    pthread_mutex_unlock(&loaded_lock);
    return list;
}

void list_release(struct list *list)
{
    pthread_mutex_lock(&loaded_lock);
    bool last = --list->users == 0;
    struct list **link = &loaded;
    while (*link != list)
        link = &(*link)->next;
    if (last)
        *link = list->next;
    pthread_mutex_unlock(&loaded_lock);
    if (last)
        list_free(list);
}

uint32_t list_search(struct list *list, const uint8_t *packet, const struct gpucap_layers *layers)
{
    return search(&list->searchers[thread_pool_member()], list_searched_as(list->kind),
                  list->table.data, packet, layers);
}
