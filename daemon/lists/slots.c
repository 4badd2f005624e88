#include "lists/slots.h"

#include <stdlib.h>
#include <string.h>

#include "lists/device/slots.h"
#include "lists/feed/entry.h"

#define AHEAD 16 /* names whose slots are being fetched */

void gathering_add(struct gathering *gathering, struct span text, uint32_t entry)
{
    if (powerof2(gathering->count))
        gathering->names = must(
            reallocarray(gathering->names, MAX(2 * gathering->count, 1), sizeof *gathering->names));
    if (gathering->size + text.size >= gathering->capacity) {
        gathering->capacity = 2 * (gathering->size + text.size + 1);
        gathering->text = must(realloc(gathering->text, gathering->capacity));
    }
    gathering->names[gathering->count++] =
        (struct name_slot){0, entry, (uint32_t)gathering->size, (uint32_t)text.size};
    memcpy(gathering->text + gathering->size, text.at, text.size);
    gathering->size += text.size;
}

void gathering_clear(struct gathering *gathering)
{
    free(gathering->names);
    free(gathering->text);
}

struct name_table slots_add(struct table_builder *builder, const struct gathering *gathering)
{
    struct name_table table = {.slot_bits = bits_for(gathering->count + gathering->count / 2 + 1)};
    table.text_at = builder_add(builder, gathering->text, gathering->size);
    table.slots_at = builder_add(builder, NULL, sizeof(struct name_slot) << table.slot_bits);
    return table;
}

static uint64_t state_of(const struct table_builder *builder, struct name_table table,
                         struct name_slot name)
{
    return name_hash_all(BUILDER_AT(uint8_t, builder, table.text_at + name.text), name.size);
}

static struct name_slot *put(struct table_builder *builder, struct name_table table,
                             struct name_slot name, uint64_t state)
{
    const uint8_t *text = BUILDER_AT(uint8_t, builder, table.text_at + name.text);
    struct name_slot *slot = BUILDER_AT(struct name_slot, builder, table.slots_at) +
                             name_slot_of(builder->table, table, state, text, name.size);
    name.tag = (uint32_t)table_hash(state);
    if (!slot->entry)
        *slot = name;
    return slot;
}

struct name_slot *slots_put(struct table_builder *builder, struct name_table table,
                            struct name_slot name)
{
    return put(builder, table, name, state_of(builder, table, name));
}

void slots_put_all(struct table_builder *builder, struct name_table table,
                   const struct gathering *gathering)
{
    const struct name_slot *slots = BUILDER_AT(struct name_slot, builder, table.slots_at);
    uint64_t states[AHEAD];
    for (size_t i = 0; i < gathering->count + AHEAD; i++) {
        uint64_t *state = &states[i % AHEAD];
        if (i >= AHEAD)
            put(builder, table, gathering->names[i - AHEAD], *state);
        if (i < gathering->count) {
            *state = state_of(builder, table, gathering->names[i]);
            __builtin_prefetch(&slots[table_hash(*state) >> (64 - table.slot_bits)], 1);
        }
    }
}

int keys_build(struct table_builder *builder, struct error *error)
{
    const struct lines *lines = builder->lines;
    struct gathering gathering = {0};
    int result = 0;
    FOR_EACH_LINE (lines) {
        uint8_t key[ENTRY_KEY_MAX_BYTES];
        uint32_t size;
        if (line->kind != ENTRY_ENDPOINT && line->kind < ENTRY_URL)
            continue;
        const char *complaint = entry_parse(line_span(lines, line), line->kind, key, &size);
        if (complaint && (result = line_refuse(lines, line, complaint, error)))
            break;
        gathering_add(&gathering, (struct span){(const char *)key, size}, line_entry(lines, line));
    }
    struct name_table table = slots_add(builder, &gathering);
    builder->table->keys = table;
    slots_put_all(builder, table, &gathering);
    gathering_clear(&gathering);
    return result;
}
