/* Builds what device/anchors.h searches. */
#pragma once

#include "base/file.h"
#include "lists/builder.h"
#include "lists/device/anchors.h"

struct anchored {
    uint64_t hash; /* left to anchors_build */
    uint64_t anchor;
    uint16_t offset;
    uint8_t width;
    bool is_excerpt;
    uint8_t level; /* left to anchors_build */
    struct member member;
};

enum member_kind {
    MEMBERS_STRINGS,
    MEMBERS_FACTORS,
};

/* The table's `folded` is set. Reorders the items. */
void anchors_build(struct table_builder *builder, struct anchored items[], size_t count,
                   struct bytes pool, enum member_kind kind);
