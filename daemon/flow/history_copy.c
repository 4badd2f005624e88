#include "flow/history_copy.h"

#include <string.h>

#define LOOK_AHEAD 16

static void copy_edits(const struct history_ring *history, const struct block_view *view,
                       struct verdict verdict, uint64_t place)
{
    uint32_t size = view->infos[verdict.index].size;
    for (uint64_t rules = view_held_edits(view); rules;) {
        unsigned rule = take_lowest_bit(&rules);
        struct held_edit *edit = (struct held_edit *)history_at(history, place);
        struct packet edited = {0};
        bool has_bytes = view->plan->rewriting >> rule & 1;
        bool is_sent = view_ask_kernel(view, verdict.index, verdict.rules, rule, &edited);
        *edit = (struct held_edit){is_sent ? view->plan->rules[rule].fingerprint : 0, edited.size,
                                   has_bytes};
        if (is_sent && has_bytes)
            memcpy(edit->data, edited.data, edited.size);
        place += held_edit_bytes_for(size, has_bytes);
    }
}

void history_copy_view(const struct history_ring *history, const struct block_view *view,
                       const uint32_t item_numbers[], const struct history_link links[])
{
    const uint32_t *numbers = item_numbers + view->place;
    uint32_t count = view->end - view->first;
    uint8_t edit_count = (uint8_t)__builtin_popcountll(view_held_edits(view));
    for (uint32_t i = 0; i < count; i++) {
        if (i + LOOK_AHEAD < count && numbers[i + LOOK_AHEAD] != NO_ITEM)
            __builtin_prefetch(&links[numbers[i + LOOK_AHEAD]]);
        if (numbers[i] == NO_ITEM)
            continue;
        const struct history_link *link = &links[numbers[i]];
        struct gpucap_info info = view->infos[view->first + i];
        struct held held = {
            .previous = link->previous,
            .time_ns = view->times[view->first + i],
            .clock_ns = link->clock_ns,
            .size = info.size,
            .wire_length = info.wire_length,
            .gap = link->gap,
            .interface = (uint16_t)info.send_to,
            .port = (uint8_t)view->port,
            .role = (uint8_t)link->role,
            .edit_count = edit_count,
        };
        history_put(history_at(history, link->place), &held, view->block + info.offset);
        if (edit_count)
            copy_edits(history, view, view->verdicts[i], link->place + held_bytes_for(info.size));
    }
    history_publish();
}
