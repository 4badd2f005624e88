/* Lookups in a table: an OPEN_NET_CONSTANT array, or a user buffer.
 *
 *     OPEN_NET_CONSTANT struct gpucap_pair RANGES[] = {{0, 1023}, {1024, 49151}};
 *
 * `count` is a constant from 1 to 16, and the arguments after the table are arrays of that many.
 * All the loads start before any is waited for, which is what makes several at once cheaper on a
 * GPU. No index is checked. */
#ifndef GPUCAP_TABLE_H
#define GPUCAP_TABLE_H

#include <gpucap/backend.h>

/* Aligned, so that each is one load. */
struct __attribute__((aligned(8))) gpucap_pair {
    uint32_t lo;
    uint32_t hi;
};

struct __attribute__((aligned(16))) gpucap_quad {
    uint32_t x;
    uint32_t y;
    uint32_t z;
    uint32_t w;
};

/* One entry, of any type. */
#define GPUCAP_LOOKUP(table, index) ((table)[index])

#define GPUCAP_LOOKUP_EACH(count, body)                                                            \
    do {                                                                                           \
        GPUCAP_STATIC_ASSERT((count) >= 1 && (count) <= 16, "a lookup takes 1 to 16 indexes");     \
        GPUCAP_UNROLL                                                                              \
        for (int gpucap_n = 0; gpucap_n < (count); gpucap_n++) {                                   \
            body                                                                                   \
        }                                                                                          \
    } while (0)

#define GPUCAP_LOOKUP_MANY(count, table, indexes, values)                                          \
    GPUCAP_LOOKUP_EACH(count, (values)[gpucap_n] = (table)[(indexes)[gpucap_n]];)

#define GPUCAP_LOOKUP_PAIRS(count, table, indexes, los, his)                                       \
    GPUCAP_LOOKUP_EACH(count, struct gpucap_pair gpucap_found = (table)[(indexes)[gpucap_n]];      \
                       (los)[gpucap_n] = gpucap_found.lo; (his)[gpucap_n] = gpucap_found.hi;)

#define GPUCAP_LOOKUP_QUADS(count, table, indexes, xs, ys, zs, ws)                                 \
    GPUCAP_LOOKUP_EACH(count, struct gpucap_quad gpucap_found = (table)[(indexes)[gpucap_n]];      \
                       (xs)[gpucap_n] = gpucap_found.x; (ys)[gpucap_n] = gpucap_found.y;           \
                       (zs)[gpucap_n] = gpucap_found.z; (ws)[gpucap_n] = gpucap_found.w;)

#endif
