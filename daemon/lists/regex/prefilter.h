/* Builds what lists/device/prefilter.h searches. */
#pragma once

#include "lists/builder.h"
#include "lists/regex/ends.h"

struct prefilter *prefilter_new(uint32_t regex_count);

/* Chooses how a regex is to be found. They are numbered from 0. Returns the most that a match has
 * before the factor by which it is found. */
uint32_t prefilter_add(struct prefilter *prefilter, uint32_t regex, const struct node *root,
                       const struct ends *ends);

/* Adds it to the table, and frees it. */
void prefilter_finish(struct prefilter *prefilter, struct table_builder *builder);
