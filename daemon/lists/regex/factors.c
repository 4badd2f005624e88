#include "lists/regex/factors.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define PACKET_PLACES 1500
#define FACTORS_MOST 4096
/* A factor that is rarer than this in packets is good enough, so the one that is cheaper to look
 * for is kept. */
#define RARE_ENOUGH 1e-5
#define CENSUS_RUN 4
#define CHANCE_OF_SHARING 1e-3 /* for each other regex */
/* Traffic has long runs of one byte, as padding. */
#define ONE_BYTE_CHANCE_MOST 0.1
#define CHANCE_OF_RUNNING_ON 0.9

/* What is known of a part of a regex. The operations take over their second operand. */
struct shape {
    const struct factor_census *census;
    struct factor head; /* each match starts with this */
    struct factor tail;
    bool whole; /* and the head is all of it */
    uint32_t most_bytes;
    struct factors inside;
};

double classes_chance(const struct byte_class classes[], size_t size)
{
    double chance = 1;
    for (size_t i = 0; i < size; i++) {
        double own = class_chance(&classes[i]);
        bool runs_on = i >= 2 && own <= ONE_BYTE_CHANCE_MOST &&
                       classes[i].hash == classes[i - 1].hash &&
                       classes[i].hash == classes[i - 2].hash;
        chance *= runs_on ? CHANCE_OF_RUNNING_ON : own;
    }
    return chance;
}

static size_t census_place(const struct factor_census *census, const struct byte_class run[])
{
    uint64_t hash = 0;
    for (size_t i = 0; i < CENSUS_RUN; i++)
        hash = hash * 31 + run[i].hash;
    return table_hash(hash) % COUNT_OF(census->counts);
}

void factors_count(struct factor_census *census, const struct factors *factors)
{
    for (const struct factor *each = factors->items; each < factors->items + factors->count; each++)
        for (size_t at = 0; at + CENSUS_RUN <= each->size; at++) {
            uint16_t *count = &census->counts[census_place(census, each->classes + at)];
            *count += *count < UINT16_MAX;
        }
}

static double factor_chance(const struct factor *factor, const struct factor_census *census)
{
    unsigned sharers = factor->size < CENSUS_RUN ? 0 : UINT16_MAX;
    for (size_t at = 0; sharers && at + CENSUS_RUN <= factor->size; at++)
        sharers = MIN(sharers, census->counts[census_place(census, factor->classes + at)]);
    return classes_chance(factor->classes, factor->size) * PACKET_PLACES +
           sharers * CHANCE_OF_SHARING;
}

/* Takes over `more`. Unless both say something, the result does not. */
static void factors_either(struct factors *factors, struct factors more)
{
    size_t count = factors->count + more.count;
    if (factors->count && more.count && count <= FACTORS_MOST) {
        factors->items = must(reallocarray(factors->items, count, sizeof *more.items));
        memcpy(factors->items + factors->count, more.items, more.count * sizeof *more.items);
        factors->count = count;
        factors->chance += more.chance;
        factors->lead_bytes = MAX(factors->lead_bytes, more.lead_bytes);
    } else {
        free(factors->items);
        *factors = (struct factors){0};
    }
    free(more.items);
}

static void keep_better(struct factors *kept, struct factors other)
{
    bool by_count = MAX(kept->chance, other.chance) < RARE_ENOUGH && kept->count != other.count;
    bool is_better = by_count ? other.count < kept->count : other.chance < kept->chance;
    bool replace = other.count && (!kept->count || is_better);
    free(replace ? kept->items : other.items);
    if (replace)
        *kept = other;
}

static void offer(struct shape *shape, const struct factor *factor, uint32_t lead_bytes)
{
    if (factor->size)
        keep_better(&shape->inside,
                    (struct factors){memcpy(must(malloc(sizeof *factor)), factor, sizeof *factor),
                                     1, lead_bytes, factor_chance(factor, shape->census)});
}

static void factor_set(struct factor *factor, const struct byte_class classes[], size_t size)
{
    factor->size = (uint32_t)size;
    memcpy(factor->classes, classes, size * sizeof *classes);
}

/* Of a single byte; or with NULL, of a part that takes none. */
static void shape_set(struct shape *shape, const struct byte_class *set)
{
    *shape = (struct shape){shape->census, .whole = true};
    if (!set)
        return;
    factor_set(&shape->head, set, 1);
    shape->tail = shape->head;
    shape->most_bytes = 1;
    offer(shape, &shape->head, 0);
}

static void shape_then(struct shape *shape, struct shape *next)
{
    struct byte_class boundary[2 * FACTOR_MAX_BYTES];
    size_t size = shape->tail.size + next->head.size;
    size_t kept = MIN(size, FACTOR_MAX_BYTES);
    memcpy(mempcpy(boundary, shape->tail.classes, shape->tail.size * sizeof *boundary),
           next->head.classes, next->head.size * sizeof *boundary);
    size_t best = 0;
    double least = INFINITY;
    for (size_t at = 0; at + kept <= size; at++) {
        double chance = classes_chance(boundary + at, kept);
        best = chance < least ? at : best;
        least = MIN(least, chance);
    }
    struct factor rarest;
    factor_set(&rarest, boundary + best, kept);
    struct factors later = next->inside;
    later.lead_bytes = bytes_sum(later.lead_bytes, shape->most_bytes);
    keep_better(&shape->inside, later);
    offer(shape, &rarest,
          shape->most_bytes == UNBOUNDED
              ? UNBOUNDED
              : bytes_sum(shape->most_bytes - shape->tail.size, (uint32_t)best));
    shape->most_bytes = bytes_sum(shape->most_bytes, next->most_bytes);

    if (shape->whole)
        factor_set(&shape->head, boundary, kept);
    if (next->whole)
        factor_set(&shape->tail, boundary + size - kept, kept);
    else
        shape->tail = next->tail;
    shape->whole = shape->whole && next->whole && kept == size;
}

/* Place by place, from their starts or from their ends, as far as both go. */
static void factor_merge(struct factor *factor, const struct factor *other, bool from_end)
{
    uint32_t size = MIN(factor->size, other->size);
    for (uint32_t i = 0; i < size; i++)
        factor->classes[i] = class_union(&factor->classes[i + from_end * (factor->size - size)],
                                         &other->classes[i + from_end * (other->size - size)]);
    factor->size = size;
}

static void shape_or(struct shape *shape, struct shape *other)
{
    shape->whole = shape->whole && other->whole && shape->head.size == other->head.size;
    factor_merge(&shape->head, &other->head, false);
    factor_merge(&shape->tail, &other->tail, true);
    factors_either(&shape->inside, other->inside);
    shape->most_bytes = MAX(shape->most_bytes, other->most_bytes);
}

/* Any number of turns starts and ends like the least number. */
static void shape_repeat(struct shape *shape, uint32_t least, uint32_t most)
{
    struct shape turn = *shape;
    turn.inside = (struct factors){0};
    if (least == 0) {
        free(shape->inside.items);
        shape_set(shape, NULL);
    }
    for (uint32_t count = 1; count < MIN(least, FACTOR_MAX_BYTES + 1); count++)
        shape_then(shape, &turn);
    shape->whole = shape->whole && least == most;
    shape->most_bytes = bytes_product(turn.most_bytes, most);
}

static void shape_of(const struct node *node, struct shape *shape)
{
    if (!node->child) {
        shape_set(shape, node->kind == NODE_BYTE ? &node->set : NULL);
        return;
    }
    shape_of(node->child, shape);
    if (node->kind == NODE_REPEAT)
        shape_repeat(shape, node->least, node->most);
    for (const struct node *child = node->child->next; child; child = child->next) {
        struct shape next;
        next.census = shape->census;
        shape_of(child, &next);
        (node->kind == NODE_SEQUENCE ? shape_then : shape_or)(shape, &next);
    }
}

struct factors factors_of(const struct node *root, const struct factor_census *census)
{
    struct shape shape = {.census = census};
    shape_of(root, &shape);
    return shape.inside;
}
