/* A table while it is built, and the builders of each kind. */
#pragma once

#include "config/settings.h"
#include "lists/device/table.h"
#include "lists/lines.h"

#define STRING_MAX_BYTES 4096

struct table_builder {
    const struct lines *lines;
    bool nocase;
    struct table *table; /* it moves when something is added */
    size_t size;
    const char **doubts; /* regexes only: for each line, why a GPU needs Hyperscan, or NULL */
};

/* Appends a copy of `data`, or zeros if that is NULL, and returns its offset. */
uint64_t builder_add(struct table_builder *builder, const void *data, size_t size);

#define BUILDER_AT(type, builder, at) ((type *)((char *)(builder)->table + (at)))

/* The bits that number at least `count` things, and no fewer than 1. */
static inline uint32_t bits_for(size_t count)
{
    return count > 2 ? 64 - (uint32_t)__builtin_clzll(count - 1) : 1;
}

int addresses_build(struct table_builder *builder, struct error *error);
int keys_build(struct table_builder *builder, struct error *error); /* a part of addresses_build */
int domains_build(struct table_builder *builder, struct error *error);
int strings_build(struct table_builder *builder, struct error *error);
int regexes_build(struct table_builder *builder, struct error *error);
