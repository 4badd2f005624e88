/* A list of strings or regexes, as the benchmark's own searches take it: by Hyperscan, called
 * directly, or by the plainest means. Neither shares any matching code with gpucap. */
#pragma once

#include <hs.h>

#include "config/settings.h"
#include "frame_set.h"
#include "lists/lines.h"

struct patterns {
    bool are_strings;
    bool nocase;
    struct lines lines; /* a string's escapes are decoded, and a NUL follows each entry */
};

/* The rule has a list of that kind, which gpucap accepts. The caller clears them either way. */
int patterns_read(struct patterns *patterns, const struct rule_settings *rule, enum list_kind kind,
                  struct error *error);
void patterns_clear(struct patterns *patterns);

/* The rule's list of that kind, for Hyperscan. Returns NULL on failure. */
hs_database_t *patterns_compile(const struct rule_settings *rule, enum list_kind kind,
                                struct error *error);

/* Whether any pattern matches. It stops at the first that does. */
bool patterns_scan(const hs_database_t *database, hs_scratch_t *scratch,
                   struct payload_view payload);
