#include "lists/regex/prefilter.h"

#include <assert.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lists/anchors.h"
#include "lists/regex/factors.h"

#define SPELLINGS_MOST 32
#define ANCHOR_CHANCE_MOST 4e-4
/* Each sequence costs time on every byte, so ends that are this rare are used instead. */
#define ENDS_CHANCE_LEAST 1e-4
/* Any factor is better than ends that are this common. */
#define ENDS_CHANCE_MOST 0.5
/* A sequence need look no further once its classes are this unlikely. */
#define SEQUENCE_CHANCE_LEAST 1e-12
#define SEQUENCE_WORDS_MOST 1024
#define SEQUENCE_PLACES 32
#define POOL_BYTES_MOST (256 * MIB)
#define USES_BITS 16
#define USERS_AT_ONCE 1024
#define LANES 32 /* on a GPU; each has a word of regexes if there are enough */

static_assert(FACTOR_MAX_BYTES <= SEQUENCE_PLACES, "any factor fits in a word");

/* Bytes that grow at their end. */
struct stream {
    FILE *file;
    struct bytes bytes;
};

/* A factor is searched for once, however many regexes have it. */
struct known_factor {
    uint32_t first_user;
    uint32_t size;
    uint8_t classes[][CLASS_BYTES];
};

struct prefilter {
    struct factor_census census;
    void *known; /* a tree of struct known_factor */
    struct factor_user *users;
    uint32_t user_count;

    struct stream pool;
    struct stream anchored;
    uint16_t uses[1 << USES_BITS]; /* of anchors, by their hash */

    uint32_t word_count; /* of a bit for each regex */
    uint32_t *by_ends;
    uint32_t *ends;

    uint32_t sequence_word_count;
    uint32_t longest_sequence;
    struct sequence_word sequence_words[SEQUENCE_WORDS_MOST];
    uint32_t sequence_takers[SEQUENCE_WORDS_MOST][256];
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
    spellings->chance = class_chance(&folded);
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

static uint16_t *uses_of(struct prefilter *prefilter, const struct anchored *item)
{
    return &prefilter->uses[anchor_hash(item->anchor, item->width) >> (64 - USES_BITS)];
}

/* Factors that share an anchor are tried in turn, so one that is taken costs more. The width is 0
 * if there is no anchor. */
static struct anchored choose_anchor(struct prefilter *prefilter, const struct factor *factor,
                                     struct spellings places[FACTOR_MAX_BYTES])
{
    unsigned size = factor->size;
    for (uint32_t i = 0; i < size; i++)
        spell(&factor->classes[i], &places[i]);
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
            double sharers = 1 + *uses_of(prefilter, &item);
            double cost = chance * sharers * sharers * sharers;
            if (chance <= ANCHOR_CHANCE_MOST && (!best.width || cost < least)) {
                best = item;
                least = cost;
            }
        }
    }
    return best;
}

static bool add_anchored(struct prefilter *prefilter, const struct factor *factor,
                         const struct known_factor *known)
{
    struct spellings places[FACTOR_MAX_BYTES];
    struct anchored item = choose_anchor(prefilter, factor, places);
    if (!item.width)
        return false;
    uint16_t *uses = uses_of(prefilter, &item);
    *uses += *uses < UINT16_MAX;
    item.member =
        (struct member){(uint32_t)ftell(prefilter->pool.file), known->size, known->first_user};
    fwrite(known->classes, CLASS_BYTES, known->size, prefilter->pool.file);
    for (unsigned number = 0; spell_anchor(places, number, &item); number++)
        fwrite(&item, sizeof item, 1, prefilter->anchored.file);
    return true;
}

static uint32_t places_used(const struct sequence_word *word)
{
    return word->lasts ? SEQUENCE_PLACES - (uint32_t)__builtin_clz(word->lasts) : 0;
}

/* Returns false if there is no room. */
static bool add_sequence(struct prefilter *prefilter, const struct factor *factor,
                         uint32_t first_user)
{
    const struct byte_class *classes = factor->classes;
    uint32_t size = factor->size;
    while (classes_chance(classes, size - 1) < SEQUENCE_CHANCE_LEAST)
        size--;
    for (; classes_chance(classes + 1, size - 1) < SEQUENCE_CHANCE_LEAST; size--)
        classes++;
    uint32_t number = 0;
    while (places_used(&prefilter->sequence_words[number]) + size > SEQUENCE_PLACES)
        if (++number == SEQUENCE_WORDS_MOST)
            return false;
    struct sequence_word *word = &prefilter->sequence_words[number];
    uint32_t first = places_used(word);
    uint64_t places = bits_below(size) << first;
    word->firsts |= (uint32_t)(places & ~(places << 1));
    word->lasts |= (uint32_t)(places & ~(places >> 1));
    word->first_users[first + size - 1] = first_user;
    for (uint32_t i = 0; i < size; i++)
        for (unsigned byte = 0; byte < 256; byte++)
            prefilter->sequence_takers[number][byte] |= (uint32_t)class_has(&classes[i], byte)
                                                        << (first + i);
    prefilter->sequence_word_count = MAX(prefilter->sequence_word_count, number + 1);
    prefilter->longest_sequence = MAX(prefilter->longest_sequence, size);
    return true;
}

static int compare_known(const void *one, const void *other)
{
    const struct known_factor *a = one;
    const struct known_factor *b = other;
    return a->size != b->size ? (int)a->size - (int)b->size
                              : memcmp(a->classes, b->classes, a->size * CLASS_BYTES);
}

static uint32_t add_user(struct prefilter *prefilter, struct factor_user user)
{
    if (prefilter->user_count % USERS_AT_ONCE == 0)
        prefilter->users = must(
            reallocarray(prefilter->users, prefilter->user_count + USERS_AT_ONCE, sizeof user));
    prefilter->users[prefilter->user_count] = user;
    return prefilter->user_count++;
}

/* Returns false if there is no room. */
static bool add_factor(struct prefilter *prefilter, const struct factor *factor, uint32_t regex)
{
    struct known_factor *fresh = must(malloc(sizeof *fresh + factor->size * CLASS_BYTES));
    fresh->first_user = add_user(prefilter, (struct factor_user){.regex = regex});
    fresh->size = factor->size;
    for (uint32_t i = 0; i < factor->size; i++)
        memcpy(fresh->classes[i], factor->classes[i].bits, CLASS_BYTES);
    struct known_factor **known = tfind(fresh, &prefilter->known, compare_known);
    if (known) {
        struct factor_user *first = &prefilter->users[(*known)->first_user];
        prefilter->users[fresh->first_user].next = first->next;
        first->next = fresh->first_user;
    } else if ((size_t)ftell(prefilter->pool.file) <= POOL_BYTES_MOST &&
               (add_anchored(prefilter, factor, fresh) ||
                add_sequence(prefilter, factor, fresh->first_user))) {
        return must(tsearch(fresh, &prefilter->known, compare_known));
    }
    free(fresh);
    return known;
}

static size_t ends_bytes(const struct prefilter *prefilter)
{
    return (size_t)2 * END_BYTES * 256 * prefilter->word_count * sizeof *prefilter->ends;
}

static void add_ends(struct prefilter *prefilter, const struct ends *ends, uint32_t regex)
{
    if (!prefilter->ends)
        prefilter->ends = allocate(ends_bytes(prefilter));
    uint32_t bit = 1u << regex / prefilter->word_count;
    uint32_t *word = prefilter->ends + regex % prefilter->word_count;
    prefilter->by_ends[regex % prefilter->word_count] |= bit;
    for (uint32_t row = 0; row < 2 * END_BYTES; row++) {
        const struct end *end = row < END_BYTES ? &ends->head : &ends->tail;
        for (unsigned byte = 0; byte < 256; byte++, word += prefilter->word_count)
            if (row % END_BYTES >= end->size || class_has(&end->classes[row % END_BYTES], byte))
                *word |= bit;
    }
}

struct prefilter *prefilter_new(uint32_t regex_count)
{
    struct prefilter *prefilter = must(calloc(1, sizeof *prefilter));
    prefilter->word_count = MAX((regex_count + 31) / 32, MIN(regex_count, LANES));
    prefilter->by_ends = allocate(prefilter->word_count * sizeof *prefilter->by_ends);
    struct stream *streams[] = {&prefilter->pool, &prefilter->anchored};
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        streams[i]->file = must(open_memstream(&streams[i]->bytes.data, &streams[i]->bytes.size));
    add_user(prefilter, (struct factor_user){0});
    return prefilter;
}

static bool prefers_ends(struct prefilter *prefilter, double chance, const struct factors *factors)
{
    struct spellings places[FACTOR_MAX_BYTES];
    if (!factors->count || chance <= MIN(factors->chance, ENDS_CHANCE_MOST))
        return true;
    for (size_t i = 0; chance <= ENDS_CHANCE_LEAST && i < factors->count; i++)
        if (!choose_anchor(prefilter, &factors->items[i], places).width)
            return true;
    return false;
}

uint32_t prefilter_add(struct prefilter *prefilter, uint32_t regex, const struct node *root,
                       const struct ends *ends)
{
    struct factors factors = factors_of(root, &prefilter->census);
    bool by_factors = !prefers_ends(prefilter, ends_chance(ends), &factors);
    for (size_t i = 0; by_factors && i < factors.count; i++)
        by_factors = add_factor(prefilter, &factors.items[i], regex);
    if (by_factors)
        factors_count(&prefilter->census, &factors);
    else
        add_ends(prefilter, ends, regex);
    free(factors.items);
    return factors.lead_bytes;
}

static void store_sequences(const struct prefilter *prefilter, struct table_builder *builder,
                            struct regexes *regexes)
{
    size_t count = regexes->sequence_word_count = prefilter->sequence_word_count;
    regexes->longest_sequence = prefilter->longest_sequence;
    regexes->sequence_words_at =
        builder_add(builder, prefilter->sequence_words, count * sizeof(struct sequence_word));
    regexes->sequence_takers_at = builder_add(builder, NULL, 256 * count * sizeof(uint32_t));
    uint32_t *takers = BUILDER_AT(uint32_t, builder, regexes->sequence_takers_at);
    for (unsigned byte = 0; byte < 256; byte++)
        for (size_t word = 0; word < count; word++)
            *takers++ = prefilter->sequence_takers[word][byte];
}

void prefilter_finish(struct prefilter *prefilter, struct table_builder *builder)
{
    fclose(prefilter->pool.file);
    fclose(prefilter->anchored.file);
    builder->table->anchors.folded = true;
    anchors_build(builder, (struct anchored *)prefilter->anchored.bytes.data,
                  prefilter->anchored.bytes.size / sizeof(struct anchored), prefilter->pool.bytes,
                  MEMBERS_FACTORS);

    struct regexes regexes = builder->table->regexes;
    regexes.word_count = prefilter->word_count;
    regexes.by_ends_at =
        builder_add(builder, prefilter->by_ends, prefilter->word_count * sizeof(uint32_t));
    regexes.users_at =
        builder_add(builder, prefilter->users, prefilter->user_count * sizeof *prefilter->users);
    if (prefilter->ends)
        regexes.ends_at = builder_add(builder, prefilter->ends, ends_bytes(prefilter));
    store_sequences(prefilter, builder, &regexes);
    builder->table->regexes = regexes;
    free(prefilter->pool.bytes.data);
    free(prefilter->anchored.bytes.data);
    tdestroy(prefilter->known, free);
    free(prefilter->users);
    free(prefilter->by_ends);
    free(prefilter->ends);
    free(prefilter);
}
