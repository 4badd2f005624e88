/* Puts domains in a hash table. */
#include "lists/device/domains.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "lists/feed/entry.h"
#include "lists/slots.h"

/* Returns what is wrong with the line, or NULL. */
static const char *gather(struct gathering *gathering, char *text, uint32_t entry)
{
    char *names = hosts_file_names(text, &(struct address){0});
    if (!names && strchr(text, ' '))
        return "has a space in it; give one domain a line, or a line of a hosts file";
    if (!*text)
        return "is not a domain";
    for (char *word, *rest = names ? names : text; (word = hosts_next_word(&rest));) {
        if (names && hosts_file_owns(word))
            continue;
        const char *complaint = hosts_check_name(&word);
        if (complaint)
            return complaint;
        if (gathering->count == MAX_DOMAINS)
            return "takes the list past the limit of " TEXT_OF(MAX_DOMAINS) " domains";
        gathering_add(gathering, span_of(word), entry);
    }
    return NULL;
}

/* An exception holds only against the entries of its own file. */
struct excepting {
    struct table_builder *builder;
    const struct gathering *gathering;
    uint32_t *others; /* for each slot, an entry from another file than its own entry's; or 0 */
};

static const struct line *line_of(const struct table_builder *builder, uint32_t entry)
{
    return &builder->lines->items[entry - 1];
}

static bool is_wildcard(const struct table_builder *builder, uint32_t entry)
{
    return *line_text(builder->lines, line_of(builder, entry)) == '*';
}

/* The narrowest entry of another file that holds the name, or else NAME_IS_EXCEPTED. */
static uint32_t resolve_exception(const struct excepting *excepting, struct name_slot exception)
{
    const struct table_builder *builder = excepting->builder;
    const struct table *table = builder->table;
    const uint8_t *text = (const uint8_t *)excepting->gathering->text + exception.text;
    unsigned file = line_of(builder, exception.entry)->file;
    for (uint32_t at = 0; at < exception.size; at++) {
        if (at && text[at - 1] != '.')
            continue;
        uint32_t size = exception.size - at;
        uint32_t slot =
            name_slot_of(table, table->names, name_hash_all(text + at, size), text + at, size);
        uint32_t entry = TABLE_AT(struct name_slot, table, table->names.slots_at)[slot].entry;
        if (entry && line_of(builder, entry)->file != file)
            return entry;
        /* A zone may block only a name, or only those under it. An entry stands for both. */
        if (entry && !at && is_wildcard(builder, entry) != is_wildcard(builder, exception.entry))
            return entry;
        if (excepting->others[slot])
            return excepting->others[slot];
    }
    return NAME_IS_EXCEPTED;
}

static void add_names(struct table_builder *builder, struct gathering *gathering)
{
    struct name_table table = slots_add(builder, gathering);
    struct excepting excepting = {builder, gathering,
                                  must(calloc((size_t)1 << table.slot_bits, sizeof(uint32_t)))};
    const struct name_slot *slots = BUILDER_AT(struct name_slot, builder, table.slots_at);
    struct name_slot *exceptions = gathering->names;
    size_t exception_count = 0;
    builder->table->names = table;
    for (size_t i = 0; i < gathering->count; i++) {
        struct name_slot name = gathering->names[i];
        if (line_of(builder, name.entry)->kind == ENTRY_EXCEPTION) {
            exceptions[exception_count++] = name;
            continue;
        }
        const struct name_slot *slot = slots_put(builder, table, name);
        if (slot->entry != name.entry &&
            line_of(builder, slot->entry)->file != line_of(builder, name.entry)->file)
            excepting.others[slot - slots] = name.entry;
    }
    for (size_t i = 0; i < exception_count; i++)
        exceptions[i].entry = resolve_exception(&excepting, exceptions[i]);
    for (size_t i = 0; i < exception_count; i++)
        slots_put(builder, table, exceptions[i])->entry = exceptions[i].entry;
    free(excepting.others);
}

int domains_build(struct table_builder *builder, struct error *error)
{
    const struct lines *lines = builder->lines;
    struct gathering gathering = {0};
    int result = 0;
    FOR_EACH_LINE (lines) {
        char text[LIST_LINE_MAX_BYTES + 1];
        if (entry_subject(line_span(lines, line), line->kind) != ENTRY_DOMAIN)
            continue;
        hosts_normalise(line_span(lines, line), text);
        const char *complaint = gather(&gathering, text, line_entry(lines, line));
        if (complaint && (result = line_refuse(lines, line, complaint, error)))
            break;
    }
    if (result == 0 && builder->table->kinds == 1u << ENTRY_DOMAIN && !gathering.count)
        log_warning("%s has only a hosts file's own names, so it matches nothing", lines->path);
    if (result == 0)
        add_names(builder, &gathering);
    gathering_clear(&gathering);
    return result;
}
