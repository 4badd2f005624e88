/* Builds what lists/device/prefilter.h searches. */
#pragma once

#include "lists/builder.h"
#include "lists/regex/ends.h"
#include "lists/regex/factors.h"

struct prefilter *prefilter_new(uint32_t regex_count);

/* Chooses how a regex is to be found. They are numbered from 0. */
void prefilter_add(struct prefilter *prefilter, uint32_t regex, const struct ends *ends,
                   const struct factors *factors);

/* Adds it to the table, and frees it. */
void prefilter_finish(struct prefilter *prefilter, struct table_builder *builder);
