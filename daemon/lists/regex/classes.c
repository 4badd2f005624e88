#include "lists/regex/classes.h"

#include <ctype.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include <hs.h>

#define ALL_BYTES_WEIGHT 2.406f

struct answer {
    char *text;
    bool is_atom;
    struct byte_class set;
};

/* Its share of text, or of binary data if that is more. */
static float share_of(int byte)
{
    return byte == 0 || byte == ' '         ? 0.1f
           : islower(byte)                  ? 0.035f
           : isdigit(byte) || byte == 0xff  ? 0.016f
           : isgraph(byte) || isspace(byte) ? 0.008f
                                            : 0.004f;
}

static void class_add(struct byte_class *set, unsigned byte)
{
    if (class_has(set, byte))
        return;
    set->bits[byte / 8] |= 1u << byte % 8;
    set->weight += share_of((int)byte);
    set->hash ^= (uint32_t)table_hash(byte + 1);
}

/* The shares add up to more than 1, so a large class gets less than its weight. */
float class_chance(const struct byte_class *set)
{
    return set->weight / (1 + set->weight * (1 - 1 / ALL_BYTES_WEIGHT));
}

struct byte_class class_of_byte(uint8_t byte)
{
    struct byte_class set = {0};
    class_add(&set, byte);
    return set;
}

struct byte_class class_of_dot(bool takes_newline)
{
    struct byte_class set = {.weight = ALL_BYTES_WEIGHT};
    memset(set.bits, 0xff, sizeof set.bits);
    set.bits['\n' / 8] &= ~((unsigned)!takes_newline << '\n' % 8);
    return set;
}

int class_only_byte(const struct byte_class *set)
{
    int only = -1;
    for (int byte = 0; byte < 256; byte++) {
        if (class_has(set, (unsigned)byte) && only >= 0)
            return -1;
        only = class_has(set, (unsigned)byte) ? byte : only;
    }
    return only;
}

struct byte_class class_union(const struct byte_class *one, const struct byte_class *other)
{
    struct byte_class both = *one;
    for (unsigned i = 0; i < CLASS_BYTES; i++)
        for (uint64_t bits = other->bits[i] & ~one->bits[i]; bits;)
            class_add(&both, 8 * i + take_lowest_bit(&bits));
    return both;
}

struct byte_class class_caseless(const struct byte_class *set)
{
    struct byte_class folded = *set;
    for (unsigned upper = 'A'; upper <= 'Z'; upper++) {
        if (class_has(set, upper) || class_has(set, fold_byte(upper))) {
            class_add(&folded, upper);
            class_add(&folded, fold_byte(upper));
        }
    }
    return folded;
}

static int note_match(unsigned id, unsigned long long from, unsigned long long to, unsigned flags,
                      void *set)
{
    (void)id;
    (void)from;
    (void)flags;
    class_add(set, (unsigned)to - 1);
    return 0;
}

static bool ask_hyperscan(const char *text, struct byte_class *set)
{
    char bytes[256];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)i;
    hs_expr_info_t *info = NULL;
    hs_compile_error_t *refusal = NULL;
    hs_database_t *database = NULL;
    hs_scratch_t *scratch = NULL;
    bool answered =
        hs_expression_info(text, 0, &info, &refusal) == HS_SUCCESS && info->min_width == 1 &&
        info->max_width == 1 &&
        hs_compile(text, 0, HS_MODE_BLOCK, NULL, &database, &refusal) == HS_SUCCESS &&
        hs_alloc_scratch(database, &scratch) == HS_SUCCESS &&
        hs_scan(database, bytes, sizeof bytes, 0, scratch, note_match, set) == HS_SUCCESS;
    free(info);
    hs_free_compile_error(refusal);
    hs_free_scratch(scratch);
    hs_free_database(database);
    return answered;
}

static int compare_answers(const void *one, const void *other)
{
    return strcmp(((const struct answer *)one)->text, ((const struct answer *)other)->text);
}

static void free_answer(void *answer)
{
    free(((struct answer *)answer)->text);
    free(answer);
}

bool class_of_atom(void **known, const char *text, size_t size, bool caseless,
                   struct byte_class *set)
{
    struct answer *fresh = allocate(sizeof *fresh);
    fresh->text = text_format("%s%.*s", caseless ? "(?i)" : "", (int)size, text);
    struct answer *answer = *(struct answer **)must(tsearch(fresh, known, compare_answers));
    if (answer == fresh)
        answer->is_atom = ask_hyperscan(answer->text, &answer->set);
    else
        free_answer(fresh);
    *set = answer->set;
    return answer->is_atom;
}

void classes_forget(void *known)
{
    tdestroy(known, free_answer);
}
