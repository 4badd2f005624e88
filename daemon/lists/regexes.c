/* Compiles regexes for Hyperscan, and builds the prefilter with which a GPU picks its candidates. A
 * factor is found by an anchor if it has a rare one, and otherwise by an automaton. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "lists/anchors.h"
#include "lists/hyperscan.h"
#include "lists/syntax.h"

#define SPELLINGS_MOST 32
#define ANCHOR_CHANCE_MOST 1e-4
#define CANDIDATE_CHANCE_SLOW 0.5
/* An automaton need look no further once its classes are this unlikely. */
#define AUTOMATON_CHANCE_LEAST 1e-12
#define AUTOMATA_MOST 1024
#define POOL_BYTES_MOST (256 * MIB)
#define USES_BITS 16

/* Bytes that grow at their end. */
struct stream {
    FILE *file;
    struct bytes bytes;
};

struct building {
    struct stream pool;
    struct stream anchored;
    struct stream prefixes;
    struct prefilter prefilter;
    unsigned places_used; /* in the last automaton */
    struct automaton automata[AUTOMATA_MOST];
    uint16_t uses[1 << USES_BITS]; /* of anchors, by their hash */
};

/* A class as anchors see it, which are in lower case. */
struct spellings {
    unsigned count;
    uint8_t bytes[256];
    float chance;
};

static void spell(const struct byte_class *set, struct spellings *spellings)
{
    struct byte_class folded = class_caseless(set);
    spellings->count = 0;
    spellings->chance = folded.chance;
    for (unsigned byte = 0; byte < 256; byte++)
        if (class_has(&folded, byte) && fold_byte(byte) == byte)
            spellings->bytes[spellings->count++] = (uint8_t)byte;
}

/* Returns false once `number` is past the last spelling. */
static bool spell_anchor(const struct spellings places[], unsigned number, struct anchored *item)
{
    item->anchor = 0;
    for (unsigned i = 0; i < item->width; i++) {
        const struct spellings *place = &places[item->offset + i];
        item->anchor |= (uint64_t)place->bytes[number % place->count] << 8 * i;
        number /= place->count;
    }
    return number == 0;
}

static uint16_t *uses_of(struct building *building, const struct anchored *item)
{
    return &building->uses[anchor_hash(item->anchor, item->width) >> (64 - USES_BITS)];
}

/* Factors that share an anchor are tried in turn, so one that is taken costs more. The width is 0
 * if there is no anchor. */
static struct anchored choose_anchor(struct building *building, const struct spellings places[],
                                     unsigned size)
{
    struct anchored best = {0};
    double least = 0;
    for (unsigned offset = 0; offset < size; offset++) {
        double chance = 1;
        unsigned count = 1;
        for (unsigned width = 1; width <= MIN(size - offset, ANCHOR_BYTES); width++) {
            chance *= places[offset + width - 1].chance;
            count *= places[offset + width - 1].count;
            if (count == 0 || count > SPELLINGS_MOST)
                break;
            struct anchored item = {.offset = (uint16_t)offset, .width = (uint8_t)width};
            spell_anchor(places, 0, &item);
            double sharers = 1 + *uses_of(building, &item);
            double cost = chance * sharers * sharers * sharers;
            if (chance <= ANCHOR_CHANCE_MOST && (!best.width || cost < least)) {
                best = item;
                least = cost;
            }
        }
    }
    return best;
}

static struct member add_classes(struct building *building, const struct factor *factor,
                                 uint32_t entry)
{
    struct member member = {(uint32_t)ftell(building->pool.file), factor->size, entry};
    for (uint32_t i = 0; i < factor->size; i++)
        fwrite(factor->classes[i].bits, CLASS_BYTES, 1, building->pool.file);
    return member;
}

static bool add_anchored(struct building *building, const struct factor *factor, uint32_t entry)
{
    struct spellings places[FACTOR_MAX_BYTES];
    for (uint32_t i = 0; i < factor->size; i++)
        spell(&factor->classes[i], &places[i]);
    struct anchored item = choose_anchor(building, places, factor->size);
    if (!item.width)
        return false;
    uint16_t *uses = uses_of(building, &item);
    *uses += *uses < UINT16_MAX;
    item.member = add_classes(building, factor, entry);
    for (unsigned number = 0; spell_anchor(places, number, &item); number++)
        fwrite(&item, sizeof item, 1, building->anchored.file);
    return true;
}

/* Returns false if there is no room. */
static bool add_to_automaton(struct building *building, const struct factor *factor)
{
    const struct byte_class *classes = factor->classes;
    uint32_t size = factor->size;
    while (classes_chance(classes, size - 1) < AUTOMATON_CHANCE_LEAST)
        size--;
    for (; classes_chance(classes + 1, size - 1) < AUTOMATON_CHANCE_LEAST; size--)
        classes++;
    struct prefilter *prefilter = &building->prefilter;
    if (!prefilter->automaton_count || building->places_used + size > 64) {
        if (prefilter->automaton_count == AUTOMATA_MOST)
            return false;
        prefilter->automaton_count++;
        building->places_used = 0;
    }
    struct automaton *automaton = &building->automata[prefilter->automaton_count - 1];
    uint64_t places = bits_below(size) << building->places_used;
    automaton->firsts |= places & ~(places << 1);
    automaton->lasts |= places & ~(places >> 1);
    for (uint32_t i = 0; i < size; i++, building->places_used++)
        for (unsigned byte = 0; byte < 256; byte++)
            automaton->places[byte] |= (uint64_t)class_has(&classes[i], byte)
                                       << building->places_used;
    prefilter->longest = MAX(prefilter->longest, size);
    return true;
}

static bool add_factor(struct building *building, const struct factor *factor, uint32_t entry)
{
    if ((size_t)ftell(building->pool.file) > POOL_BYTES_MOST)
        return false;
    if (!factor->opens)
        return add_anchored(building, factor, entry) || add_to_automaton(building, factor);
    struct member member = add_classes(building, factor, entry);
    fwrite(&member, sizeof member, 1, building->prefixes.file);
    building->prefilter.prefix_count++;
    return true;
}

static void add_regexes(struct building *building, struct table_builder *builder,
                        char *const regexes[])
{
    void *known = NULL;
    for (uint32_t i = 0; i < builder->lines->count; i++) {
        struct factors factors = syntax_factors(regexes[i], builder->nocase, &known);
        bool prefiltered = factors.count;
        for (size_t each = 0; prefiltered && each < factors.count; each++)
            prefiltered = add_factor(building, &factors.items[each], i + 1);
        building->prefilter.passes_all |= !prefiltered;
        builder->slow[i] = !prefiltered || factors_chance(&factors) > CANDIDATE_CHANCE_SLOW;
        free(factors.items);
    }
    classes_forget(known);
}

static void add_prefilter(struct table_builder *builder, char *const regexes[])
{
    struct building *building = must(calloc(1, sizeof *building));
    struct stream *streams[] = {&building->pool, &building->anchored, &building->prefixes};
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        streams[i]->file = must(open_memstream(&streams[i]->bytes.data, &streams[i]->bytes.size));
    add_regexes(building, builder, regexes);
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        fclose(streams[i]->file);

    struct prefilter *prefilter = &building->prefilter;
    builder->table->anchors.folded = builder->table->anchors.of_classes = true;
    anchors_build(builder, (struct anchored *)building->anchored.bytes.data,
                  building->anchored.bytes.size / sizeof(struct anchored), building->pool.bytes);
    prefilter->prefixes_at =
        builder_add(builder, building->prefixes.bytes.data, building->prefixes.bytes.size);
    prefilter->automata_at = builder_add(builder, building->automata,
                                         prefilter->automaton_count * sizeof(struct automaton));
    builder->table->prefilter = *prefilter;
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        free(streams[i]->bytes.data);
    free(building);
}

/* A regex for a path may start and end with a slash, so this is no error. */
static void warn_of_slashes(const struct lines *lines, char *const regexes[])
{
    FOR_EACH_LINE (lines) {
        const char *regex = regexes[line - lines->items];
        const char *last = strrchr(regex, '/');
        if (*regex != '/' || last == regex || last[1 + strspn(last + 1, "imsx")])
            continue;
        char *place = line_describe(lines, line);
        log_warning("%s: its slashes are matched as text; flags go inline, such as (?i)", place);
        free(place);
        return;
    }
}

int regexes_build(struct table_builder *builder, struct error *error)
{
    const struct lines *lines = builder->lines;
    char **regexes = allocate(lines->count * sizeof *regexes);
    FOR_EACH_LINE (lines)
        regexes[line - lines->items] = must(strndup(line_text(lines, line), line->size));
    int result = lines->count ? hyperscan_add(builder, regexes, error) : 0;
    if (result == 0) {
        warn_of_slashes(lines, regexes);
        builder->slow = allocate(lines->count * sizeof *builder->slow);
        add_prefilter(builder, regexes);
    }
    hyperscan_free_patterns(builder, regexes);
    return result;
}
