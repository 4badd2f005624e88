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

#define FORM_NAME 1u
#define FORM_WILDCARD 2u

/* What one file says of one name. */
struct claim {
    uint32_t next;  /* the number of an earlier file's, or 0 */
    uint32_t entry; /* the first that blocks it */
    uint8_t file;
    uint8_t blocked_forms;
    uint8_t spared_forms;
};

/* An exception holds only against the entries of its own file. */
struct excepting {
    struct table_builder *builder;
    struct claim *claims; /* numbered from 1 */
    uint32_t claim_count;
    uint32_t *last_claims; /* for each slot */
};

static const struct line *line_of(const struct table_builder *builder, uint32_t entry)
{
    return &builder->lines->items[entry - 1];
}

/* Entries must come in the order of their files. */
static void add_claim(struct excepting *excepting, size_t slot, uint32_t entry)
{
    const struct line *line = line_of(excepting->builder, entry);
    uint32_t *last = &excepting->last_claims[slot];
    if (!*last || excepting->claims[*last].file != line->file) {
        excepting->claims[++excepting->claim_count] = (struct claim){*last, .file = line->file};
        *last = excepting->claim_count;
    }
    struct claim *claim = &excepting->claims[*last];
    uint8_t form = *line_text(excepting->builder->lines, line) == '*' ? FORM_WILDCARD : FORM_NAME;
    if (line->kind == ENTRY_EXCEPTION) {
        claim->spared_forms |= form;
    } else {
        claim->blocked_forms |= form;
        claim->entry = claim->entry ? claim->entry : entry;
    }
}

/* The narrowest entry that holds that form of the name and whose file does not spare it, or 0. */
static uint32_t resolve(const struct excepting *excepting, const struct name_slot *name,
                        unsigned form)
{
    const struct table *table = excepting->builder->table;
    const uint8_t *text = TABLE_AT(uint8_t, table, table->names.text_at + name->text);
    bool spares[LIST_MAX_FILES] = {0};
    uint32_t entry = 0;
    for (uint32_t at = 0; at < name->size && !entry; at++) {
        if (at && text[at - 1] != '.')
            continue;
        uint32_t size = name->size - at;
        uint32_t slot =
            name_slot_of(table, table->names, name_hash_all(text + at, size), text + at, size);
        for (uint32_t number = excepting->last_claims[slot]; number;) {
            const struct claim *claim = &excepting->claims[number];
            /* Either form stands for both, unless the file sets one against the other. */
            spares[claim->file] |= !(claim->blocked_forms & ~claim->spared_forms) ||
                                   (claim->spared_forms & (at ? FORM_WILDCARD : form));
            entry = spares[claim->file] ? entry : claim->entry;
            number = claim->next;
        }
    }
    return entry;
}

static void add_names(struct table_builder *builder, const struct gathering *gathering)
{
    struct name_table table = slots_add(builder, gathering);
    struct name_slot *slots = BUILDER_AT(struct name_slot, builder, table.slots_at);
    size_t slot_count = (size_t)1 << table.slot_bits;
    builder->table->names = table;
    if (!(builder->table->kinds >> ENTRY_EXCEPTION & 1)) {
        slots_put_all(builder, table, gathering);
        return;
    }
    struct excepting excepting = {builder, must(calloc(gathering->count + 1, sizeof(struct claim))),
                                  0, must(calloc(slot_count, sizeof(uint32_t)))};
    for (size_t i = 0; i < gathering->count; i++)
        add_claim(&excepting, (size_t)(slots_put(builder, table, gathering->names[i]) - slots),
                  gathering->names[i].entry);
    for (size_t slot = 0; slot < slot_count; slot++) {
        bool is_spared = false;
        for (uint32_t at = excepting.last_claims[slot]; at; at = excepting.claims[at].next)
            is_spared |= excepting.claims[at].spared_forms != 0;
        if (!is_spared)
            continue;
        uint32_t itself = resolve(&excepting, &slots[slot], FORM_NAME);
        uint32_t under = resolve(&excepting, &slots[slot], FORM_WILDCARD);
        slots[slot].entry =
            (itself ? itself : under | NAME_SPARES_ITSELF) | (under ? 0 : NAME_SPARES_UNDER);
    }
    free(excepting.claims);
    free(excepting.last_claims);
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
