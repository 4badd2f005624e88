#include "names.h"

#include <stdlib.h>
#include <string.h>

/* A name has at least so many letters after its first. */
#define FRESH_LETTERS 5

void names_make(struct names *names, const struct workload *workload)
{
    names->nearly_match = workload->matching == MATCHING_NEAR;
    for (uint64_t number = 0; number < workload->entries; number++) {
        struct entry entry;
        workload_entry(workload, number, &entry);
        struct name_group *group = &names->by_size[entry.size];
        if (powerof2(group->count))
            group->text = must(reallocarray(group->text, MAX(2 * group->count, 1), entry.size));
        memcpy(group->text + group->count++ * entry.size, entry.example, entry.size);
    }
}

void names_clear(struct names *names)
{
    for (size_t size = 0; size < COUNT_OF(names->by_size); size++)
        free(names->by_size[size].text);
}

void names_renew(const struct names *names, const struct frame *frame, uint8_t *data,
                 uint64_t *state)
{
    uint8_t *name = data + frame->name_at;
    size_t size = frame->name_size;
    if (!size)
        return;
    if (!frame->chosen && !names->nearly_match) {
        uint64_t value = draw(state);
        for (unsigned i = 1; i <= FRESH_LETTERS; i++, value >>= 4)
            name[i] = (uint8_t)('a' + value % 16);
        return;
    }
    const struct name_group *group = &names->by_size[size];
    const char *entry = group->text + draw_below(state, group->count) * size;
    /* An unlisted name keeps the digit that it starts with. */
    for (size_t i = !frame->chosen; i < size; i++)
        name[i] = entry[i] == '.' && frame->has_labels ? (uint8_t)label_size(entry, i + 1, size)
                                                       : (uint8_t)entry[i];
    if (frame->has_labels)
        name[-1] = (uint8_t)label_size(entry, 0, size);
}
