#include "datapath/delay.h"

#include <stdlib.h>

#define RELEASE_PACKETS (2 * ROUND_PACKETS)
#define LOOK_AHEAD 3

struct edit {
    uint32_t size;
    uint8_t data[];
};

static void open_delay(struct delays *delays, struct outlet *outlet, bool is_unused)
{
    uint64_t others = ~delays->used;
    unsigned slot = take_lowest_bit(&others);
    while (others) {
        unsigned other = take_lowest_bit(&others);
        slot = delays->closed_at[other] < delays->closed_at[slot] ? other : slot;
    }
    struct delay *delay = outlet->delay = delays->list[slot] = allocate(sizeof *delay);
    delay->outlet = outlet;
    delay->bit = UINT64_C(1) << slot;
    delay->floor = is_unused ? MAX(delays->closed_at[slot], 1) : delays->history->head;
    for (unsigned i = 0; i < MAX_RULES; i++)
        delay->names[i] = delay->name_texts[i];
    delays->used |= delay->bit;
}

static void move_on(struct delay *delay, size_t count)
{
    delay->queued -= count;
    for (; count; count--)
        free(delay->entries[delay->taken++].item);
}

static void close_delay(struct delays *delays, struct delay *delay)
{
    move_on(delay, delay->count - delay->taken);
    for (size_t i = 0; i < delay->waiting.count; i++)
        free(delay->waiting.entries[i].item);
    delays->used &= ~delay->bit;
    delays->closed_at[__builtin_ctzll(delay->bit)] = delays->history->head;
    delay->outlet->delay = NULL;
    free(delay->waiting.entries);
    free(delay);
}

void delays_clear(struct delays *delays)
{
    for (uint64_t slots = delays->used; slots;)
        close_delay(delays, delays->list[take_lowest_bit(&slots)]);
}

/* The delay of another outlet of the same capture, which a reload has opened or left behind. */
static struct delay *find_kindred(const struct delays *delays, const struct outlet *outlet)
{
    for (uint64_t slots = delays->used; slots;) {
        struct delay *delay = delays->list[take_lowest_bit(&slots)];
        const struct outlet *later =
            outlet->serial > delay->outlet->serial ? outlet : delay->outlet;
        if (outlet->writer && delay->outlet->account == outlet->account &&
            (delay->outlet->link_type == outlet->link_type ||
             writer_settings(later->writer)->format != FORMAT_PCAP))
            return delay;
    }
    return NULL;
}

/* History that is still to be replayed must take its turn among what waits, so all that goes to the
 * capture's new file. */
static void hand_over(struct delay *delay, struct outlet *outlet)
{
    struct destination *before = delay->outlet->destination;
    counter_add(&outlet->destination->addressed, delay->queued);
    counter_add(&before->addressed, -delay->queued);
    counter_set(&before->delay_ns, 0);
    counter_set(&before->delayed_from_ns, 0);
    delay->outlet = outlet;
    outlet->delay = delay;
}

static void provide(struct delays *delays, const struct ruleset *ruleset, unsigned number)
{
    struct outlet *outlet = ruleset->outlets[number];
    uint64_t length_ns = ruleset->delays_ns[number];
    struct delay *kindred = outlet->delay ? NULL : find_kindred(delays, outlet);
    if (kindred && outlet->serial < kindred->outlet->serial)
        outlet->delay = kindred;
    else if (kindred)
        hand_over(kindred, outlet);
    else if (length_ns && !outlet->delay && ~delays->used)
        open_delay(delays, outlet, ruleset->unused_captures >> number & 1);
    if (outlet->delay)
        outlet->delay->length_ns = MAX(outlet->delay->length_ns, length_ns);
}

/* Of the earlier outlets that lead to that delay, or with NULL, to any. */
static void detach_earlier(const struct generation *live, const struct delay *delay)
{
    for (const struct generation *each = live->next_live; each; each = each->next_live) {
        for (unsigned i = 0; i < each->ruleset->named_count; i++) {
            struct outlet *outlet = each->ruleset->outlets[i];
            if (outlet->delay && outlet->delay->outlet != outlet &&
                (!delay || outlet->delay == delay))
                outlet->delay = NULL;
        }
    }
}

bool delays_arrange(struct delays *delays, const struct generation *live)
{
    detach_earlier(live, NULL);
    for (uint64_t slots = delays->used; slots;)
        delays->list[take_lowest_bit(&slots)]->length_ns = 0;
    for (const struct generation *each = live; each; each = each->next_live)
        for (unsigned i = 0;
             (each == live || each->unfinished_jobs) && i < each->ruleset->named_count; i++)
            provide(delays, each->ruleset, i);
    bool is_left_over = false;
    for (uint64_t slots = delays->used; slots;) {
        struct delay *delay = delays->list[take_lowest_bit(&slots)];
        counter_set(&delay->outlet->destination->delay_ns, delay->length_ns);
        if (!delay->length_ns && !delay->waiting.count && delay->taken == delay->count) {
            detach_earlier(live, delay);
            close_delay(delays, delay);
        } else {
            is_left_over |= !delay->length_ns;
        }
    }
    return is_left_over;
}

bool delays_depend_on(const struct generation *generation, const struct generation *newest)
{
    bool depend = false;
    for (unsigned i = 0; i < generation->ruleset->outlet_count; i++) {
        const struct outlet *outlet = generation->ruleset->outlets[i];
        depend |= outlet->delay && !ruleset_has_outlet(newest->ruleset, outlet);
    }
    return depend;
}

/* Returns the name's bit, or 0 if all are taken by other rules, past and present. */
static uint64_t keep_name(struct delay *delay, const char *name, unsigned rule, uint64_t place)
{
    uint64_t oldest = MIN(
        delay->taken < delay->count ? delay->entries[delay->taken].key : UINT64_MAX, delay->floor);
    for (unsigned i = 0; i < MAX_RULES; i++) {
        unsigned slot = (rule + i) % MAX_RULES;
        if (strncmp(delay->names[slot], name, NAME_MAX_BYTES) != 0) {
            if (delay->last_uses[slot] >= oldest)
                continue;
            TEXT_SET(delay->name_texts[slot], name);
        }
        delay->last_uses[slot] = MAX(delay->last_uses[slot], place);
        return UINT64_C(1) << slot;
    }
    return 0;
}

void delay_add(struct delay *delay, const struct history_ring *history, uint64_t place,
               const struct ruleset *ruleset, unsigned rule, const struct packet *edited)
{
    struct held *held = history_at(history, place);
    bool is_new = !(held->delays & delay->bit);
    uint64_t rules = writer_settings(delay->outlet->writer)->comments
                         ? keep_name(delay, ruleset->rule_names[rule], rule, place)
                         : 0;
    struct edit *edit = NULL;
    if (is_new && edited) {
        edit = must(malloc(sizeof *edit + edited->size));
        edit->size = edited->size;
        memcpy(edit->data, edited->data, edited->size);
    }
    held->delays |= delay->bit;
    delay->queued += is_new;
    counter_add(&delay->outlet->destination->addressed, is_new);
    if (is_new || rules)
        heap_push(&delay->waiting, (struct heap_entry){place, rules, edit});
}

static bool is_due(const struct delay *delay, const struct history_ring *history, uint64_t clock_ns)
{
    if (!delay->waiting.count)
        return false;
    uint64_t place = delay->waiting.entries[0].key;
    return !delay->length_ns ||
           place < MAX(history_floor(history, history->head), history->settled) ||
           clock_ns > history_at(history, place)->clock_ns + delay->length_ns;
}

static void take_due(struct delay *delay, const struct history_ring *history, uint64_t clock_ns)
{
    struct heap *waiting = &delay->waiting;
    delay->taken = delay->count = 0;
    while (delay->count < OUTLET_BURST && is_due(delay, history, clock_ns)) {
        struct heap_entry entry = {.key = waiting->entries[0].key};
        while (waiting->count && waiting->entries[0].key == entry.key) {
            entry.order |= waiting->entries[0].order;
            void *edit = heap_pop(waiting);
            entry.item = edit ? edit : entry.item;
        }
        for (size_t i = 1; i < MIN(waiting->count, (1 << LOOK_AHEAD) - 1); i++)
            __builtin_prefetch(history_at(history, waiting->entries[i].key));
        const struct held *held = history_at(history, entry.key);
        const struct edit *edit = entry.item;
        delay->packets[delay->count] =
            (struct packet){edit ? edit->data : held->data, edit ? edit->size : held->size,
                            held->wire_length, held->time_ns};
        delay->notes[delay->count] =
            (struct note){held->interface, .rules = entry.order, .names = delay->names};
        delay->entries[delay->count++] = entry;
        delay->floor = entry.key + 1;
    }
}

static enum delay_state offer_due(struct delay *delay, const struct history_ring *history,
                                  uint64_t clock_ns)
{
    struct destination *destination = delay->outlet->destination;
    uint64_t floor = history_floor(history, history->head);
    for (size_t sent = 0; sent < RELEASE_PACKETS || delay->floor <= floor; sent += delay->count) {
        if (delay->taken == delay->count)
            take_due(delay, history, clock_ns);
        if (!delay->count)
            return DELAY_IDLE;
        move_on(delay,
                destination->ops->offer(destination, delay->packets + delay->taken,
                                        delay->notes + delay->taken, delay->count - delay->taken));
        if (delay->taken < delay->count)
            return delay->entries[delay->taken].key < floor ? DELAY_URGENT : DELAY_FULL;
    }
    return DELAY_MORE;
}

enum delay_state delay_release(struct delay *delay, const struct history_ring *history,
                               uint64_t clock_ns)
{
    enum delay_state state = offer_due(delay, history, clock_ns);
    uint64_t oldest_ns = 0;
    if (delay->taken < delay->count)
        oldest_ns = delay->packets[delay->taken].time_ns;
    else if (delay->waiting.count)
        oldest_ns = history_at(history, delay->waiting.entries[0].key)->time_ns;
    counter_set(&delay->outlet->destination->delayed_from_ns, oldest_ns);
    return state;
}

void delay_lose_one(struct delay *delay, enum loss cause)
{
    move_on(delay, 1);
    destination_lose(delay->outlet->destination, cause, 1);
}
