/* A loaded list, as the daemon holds it. Rules and rule sets share one for as long as its text is
 * the same, so a reload builds only what has changed. */
#pragma once

#include "block/shared.h"
#include "lists/lines.h"
#include "lists/search.h"

struct list {
    uint64_t serial; /* no other list of this process has had it */
    enum list_kind kind;
    bool nocase;
    struct lines lines;
    struct shared table;      /* workers map it read-only */
    bool *slow;               /* as in struct table_builder */
    struct searcher searcher; /* the datapath's */
    unsigned users;
    struct list *next;
};

/* Any thread. Returns NULL on failure. */
struct list *list_load(const char *path, enum list_kind kind, bool nocase, struct error *error);
void list_release(struct list *list);

bool list_is(const struct list *list, const char *path, enum list_kind kind, bool nocase);
