/* A loaded list, as the daemon holds it. Rules and rule sets share one for as long as its text is
 * the same, so a reload builds only what has changed. */
#pragma once

#include "base/thread_pool.h"
#include "block/shared.h"
#include "lists/lines.h"
#include "lists/search.h"

struct list {
    uint64_t serial; /* no other list of this process has had it */
    enum list_kind kind;
    bool nocase;
    struct lines lines;
    struct shared table; /* workers map it read-only */
    const char **doubts; /* as in struct table_builder */
    struct searcher searchers[THREAD_POOL_MOST + 1];
    unsigned users;
    struct list *next;
};

/* Any thread. Returns NULL on failure. */
struct list *list_load(const struct paths *paths, enum list_kind kind, bool nocase,
                       struct error *error);
void list_release(struct list *list);

/* As `search`, for the datapath's thread and its helpers. */
uint32_t list_search(struct list *list, const uint8_t *packet, const struct gpucap_layers *layers);

bool list_is(const struct list *list, const struct paths *paths, enum list_kind kind, bool nocase);
