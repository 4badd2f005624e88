/* The lists of a set of rules, in the order in which they are searched: the cheapest kind first. */
#pragma once

#include "base/event.h"
#include "block/burst.h"
#include "lists/list.h"

struct list_set {
    unsigned count;
    struct list_use {
        struct list *list;
        uint64_t rules; /* a bit for each that names it */
    } uses[MAX_LISTS];
};

/* The set starts empty, and the caller clears it on failure too. */
int list_set_load(struct list_set *set, const struct settings *settings, struct error *error);
void list_set_clear(struct list_set *set);

/* A bit for each ENTRY_ kind that those rules' lists have. */
uint32_t list_set_kinds(const struct list_set *set, uint64_t rules);

/* Names the regexes that a GPU cannot decide alone. */
void list_set_warn_of_fallbacks(const struct list_set *set);
