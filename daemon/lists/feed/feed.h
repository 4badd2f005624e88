/* One file on its way into a list. A layout's reader gives it every indicator, and it keeps those
 * of the list's kinds. Each function that can fail returns -1 with the feed's error set. */
#pragma once

#include "config/settings.h"
#include "lists/feed/entry.h"
#include "lists/lines.h"

/* What stands for a NUL that a feed has as an escape: U+2400, the symbol for one. */
#define FEED_NUL "\xe2\x90\x80"

#define OTHER_TYPES_MOST 6
#define OTHER_TYPE_BYTES 32

struct feed {
    struct lines *lines;
    const struct list_text *text;
    enum list_kind list;
    struct error *error;
    uint32_t count; /* of the list's entries and of those left out, towards its limit */
    uint32_t taken;
    uint32_t left_out[ENTRY_ALL_KINDS];
    char other_types[OTHER_TYPES_MOST][OTHER_TYPE_BYTES]; /* the first that were left out */
};

/* For each entry, kept or not. */
int feed_count(struct feed *feed, uint32_t number);

/* Whether its list keeps that kind. */
bool feed_wants(const struct feed *feed, unsigned kind);

/* `number` is its line's. The context may be NULL. Its text is checked as the list is built. */
int feed_add_exactly(struct feed *feed, struct span text, uint32_t number, unsigned kind,
                     const struct context *context);

/* Likewise, but feeds are loose about kinds: an address counts as one whatever they call it. */
int feed_add(struct feed *feed, struct span text, uint32_t number, unsigned kind,
             const struct context *context);

/* An address and its port, from two fields. */
int feed_add_endpoint(struct feed *feed, struct span address, struct span port, uint32_t number,
                      const struct context *context);

/* An entry of a type that gpucap does not know. The report names it. */
int feed_add_other(struct feed *feed, struct span type, uint32_t number);

int feed_refuse(struct feed *feed, uint32_t number, struct span text, const char *complaint);

/* Sums up what was left out, or refuses a file that has only what another kind of list keeps. */
int feed_conclude(struct feed *feed);

/* With its article. */
const char *entry_kind_name(unsigned kind);
