/* Puts domains in a hash table. */
#include "lists/device/domains.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "lists/builder.h"
#include "lists/hosts.h"

struct gathering {
    struct name_slot *names; /* in the list's order, without their tags */
    size_t count;
    char *text;
    size_t size;
};

/* Returns what is wrong with the line, or NULL. */
static const char *gather(struct gathering *gathering, char *text, uint32_t entry)
{
    char *names = hosts_file_names(text, &(struct address){0});
    if (!names && strchr(text, ' '))
        return "has a space in it; give one domain a line, or a line of a hosts file";
    for (char *word, *rest = names ? names : text; (word = hosts_next_word(&rest));) {
        if (names && hosts_file_owns(word))
            continue;
        const char *complaint = hosts_check_name(&word);
        if (complaint)
            return complaint;
        if (gathering->count == MAX_DOMAINS)
            return "takes the list past the limit of " TEXT_OF(MAX_DOMAINS) " domains";
        if (powerof2(gathering->count))
            gathering->names = must(reallocarray(gathering->names, MAX(2 * gathering->count, 1),
                                                 sizeof *gathering->names));
        struct name_slot name = {0, entry, (uint32_t)gathering->size, (uint32_t)strlen(word)};
        gathering->names[gathering->count++] = name;
        memcpy(gathering->text + name.text, word, name.size);
        gathering->size += name.size;
    }
    return NULL;
}

static void add_names(struct table_builder *builder, const struct gathering *gathering)
{
    struct name_table table = {.slot_bits = bits_for(gathering->count + gathering->count / 2 + 1)};
    table.text_at = builder_add(builder, gathering->text, gathering->size);
    table.slots_at = builder_add(builder, NULL, sizeof(struct name_slot) << table.slot_bits);
    builder->table->names = table;
    for (size_t i = 0; i < gathering->count; i++) {
        struct name_slot name = gathering->names[i];
        const uint8_t *text = (const uint8_t *)gathering->text + name.text;
        uint64_t state = 0;
        for (uint32_t at = name.size; at--;)
            state = name_hash_step(state, text[at]);
        name.tag = (uint32_t)table_hash(state);
        struct name_slot *slot = BUILDER_AT(struct name_slot, builder, table.slots_at) +
                                 name_slot_of(builder->table, state, text, name.size);
        if (!slot->entry)
            *slot = name;
    }
}

int domains_build(struct table_builder *builder, struct error *error)
{
    const struct lines *lines = builder->lines;
    struct gathering gathering = {.text = must(malloc(lines->size + 1))};
    int result = 0;
    FOR_EACH_LINE (lines) {
        char text[LIST_LINE_MAX_BYTES + 1];
        hosts_normalise(lines, line, text);
        const char *complaint = gather(&gathering, text, line_entry(lines, line));
        if (complaint && (result = line_refuse(lines, line, complaint, error)))
            break;
    }
    if (result == 0 && lines->count && !gathering.count)
        log_warning("%s has only a hosts file's own names, so it matches nothing", lines->path);
    if (result == 0)
        add_names(builder, &gathering);
    free(gathering.names);
    free(gathering.text);
    return result;
}
