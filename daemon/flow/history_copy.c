#include "flow/history_copy.h"

#include <assert.h>
#include <string.h>

#include "block/interfaces.h"

static_assert(sizeof(struct held) % PACKET_ALIGNMENT == 0, "packets stay aligned");
static_assert(MAX_INTERFACES <= 1 << 10, "a held packet can name any interface");

/* Their headers are made first, since a wide load of what was just stored in pieces would wait. */
#define GROUP_PACKETS 32
/* The CPU's own prefetching stops at the end of each page. */
#define LOOK_AHEAD_BYTES (2 * KIB)

#if defined(__x86_64__)
#include <emmintrin.h>

/* Whole cache lines, past the caches: hardly any of it is read again. */
static void put(struct held *to, const struct held *header, const uint8_t *data)
{
    const __m128i *from = (const __m128i *)data;
    const __m128i *from_end = from + howmany(header->size, sizeof *from);
    __m128i *at = (__m128i *)to;
    __m128i *end = at + held_bytes_for(header->size) / sizeof *at;
    for (size_t i = 0; i < sizeof *header / sizeof *at; i++)
        _mm_stream_si128(at++, _mm_loadu_si128((const __m128i *)header + i));
    for (; from_end - from >= 4; from += 4, at += 4) {
        __builtin_prefetch((const uint8_t *)from + LOOK_AHEAD_BYTES);
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++)
            _mm_stream_si128(at + i, _mm_load_si128(from + i));
    }
    __builtin_prefetch((const uint8_t *)from + LOOK_AHEAD_BYTES);
    while (at < end)
        _mm_stream_si128(at++, from < from_end ? _mm_load_si128(from++) : _mm_setzero_si128());
}

static void publish(void)
{
    _mm_sfence();
}
#else
static void put(struct held *to, const struct held *header, const uint8_t *data)
{
    *to = *header;
    memcpy(to->data, data, header->size);
}

static void publish(void)
{
}
#endif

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

/* With no room it is 0, and the copy may be sent as well as the first. */
static uint16_t number_port_set(struct history_ring *history, uint32_t ports)
{
    for (uint16_t number = 1; ports && number < PORT_SETS; number++) {
        uint32_t found = history->port_sets[number];
        if ((!found &&
             atomic_compare_exchange_strong(&history->port_sets[number], &found, ports)) ||
            found == ports)
            return number;
    }
    return 0;
}

/* Field by field, or the compiler would make it on the stack and load it from there. */
static void make_header(struct history_ring *history, struct held *header,
                        const struct block_view *view, uint32_t index,
                        const struct history_link *link, uint8_t edit_count)
{
    const struct gpucap_info *info = &view->infos[index];
    header->previous = link->previous;
    header->time_ns = view->times[index];
    header->clock_ns = link->clock_ns;
    header->history_queues = 0;
    header->size = info->size;
    header->barred = link->barred;
    header->wire_length = info->wire_length;
    header->gap = link->gap;
    header->interface = (uint16_t)info_interface(info);
    header->copy_of =
        view->earlier ? number_port_set(history, view_earlier(view, index)->ports) : 0;
    header->port = (uint8_t)view->port;
    header->outcome = OUTCOME_OPEN;
    header->role = (uint8_t)link->role;
    header->edit_count = edit_count;
}

void history_copy_view(struct history_ring *history, const struct block_view *view,
                       const uint32_t item_numbers[], const struct history_link links[])
{
    const uint32_t *numbers = item_numbers + view->place;
    uint32_t count = view->end - view->first;
    uint8_t edit_count = (uint8_t)__builtin_popcountll(view_held_edits(view));
    uint8_t headers[GROUP_PACKETS][sizeof(struct held)] CACHE_ALIGNED = {0};
    for (uint32_t first = 0; first < count; first += GROUP_PACKETS) {
        uint32_t end = MIN(first + GROUP_PACKETS, count);
        for (uint32_t i = first; i < end; i++)
            if (numbers[i] != NO_ITEM)
                make_header(history, (struct held *)headers[i - first], view, view->first + i,
                            &links[numbers[i]], edit_count);
        for (uint32_t i = first; i < end; i++) {
            if (i + GROUP_PACKETS < count && numbers[i + GROUP_PACKETS] != NO_ITEM)
                __builtin_prefetch(&links[numbers[i + GROUP_PACKETS]]);
            if (numbers[i] == NO_ITEM)
                continue;
            const struct held *header = (const struct held *)headers[i - first];
            uint64_t place = links[numbers[i]].place;
            put(history_at(history, place), header,
                view->block + view->infos[view->first + i].offset);
            if (edit_count)
                copy_edits(history, view, view->verdicts[i], place + held_bytes_for(header->size));
        }
    }
    publish();
}
