#include "pipeline/convoy.h"

#define GANG_PACKETS_LEAST 8192
#define GANG_SLICES_LEAST 3
/* Waiting for one port must never cost the other destinations a packet. */
#define PATIENT_FILL_MOST 0.75

static uint64_t staging_rules(const struct ruleset *ruleset)
{
    uint32_t outlets = 0;
    uint64_t rules = 0;
    for (unsigned i = 0; i < ruleset->named_count; i++)
        outlets |= (ruleset->outlets[i]->destination->ops->staging != NULL) << i;
    for (unsigned i = 0; outlets && i < ruleset->rule_count; i++) {
        const struct route *route = &ruleset->routes[i];
        if (route->kernel == NO_KERNEL && !route->event && !(route->outlets & ~outlets))
            rules |= UINT64_C(1) << i;
    }
    return rules;
}

bool convoy_may_run(const struct outlets *outlets, uint64_t now_ns)
{
    const struct generation *live = *outlets->live;
    return !outlets->patient && !outlets->packet_limit && !outlets->tap_count && !live->next_live &&
           now_ns >= outlets->catchup.end_ns && staging_rules(live->ruleset);
}

static uint32_t outlets_of(const struct convoy *convoy, uint64_t rules)
{
    uint32_t outlets = 0;
    for (rules = rules & ~convoy->rules ? 0 : rules; rules;)
        outlets |= convoy->ruleset->routes[take_lowest_bit(&rules)].outlets;
    return outlets;
}

/* Takes one packet, and then those in its span that are no later than `until_ns`. */
static void load_some(const struct convoy *convoy, struct wagon *wagon, struct cursor *cursor,
                      uint64_t until_ns)
{
    const struct span *span = cursor->span;
    uint32_t most =
        MIN(MIN(cursor->left, STAGED_MOST - wagon->count), span->verdict_count - cursor->verdict);
    uint64_t all = bits_below(convoy->ruleset->rule_count);
    struct cargo cargo = {.span = span->number};
    uint32_t taken = 0;
    for (; taken < most; taken++) {
        uint32_t index = span_verdict_index(span, cursor->verdict + taken);
        uint64_t rules = READ_ONCE(span->verdicts[cursor->verdict + taken].rules) & all;
        struct packet packet = span_packet(span, index);
        if (taken && packet.time_ns - span->clock_offset > until_ns)
            break;
        __builtin_prefetch(&span->verdicts[cursor->verdict + taken + 16]);
        __builtin_prefetch(&span->infos[index + 16]);
        __builtin_prefetch(packet.data, 0, 2);
        if (rules != cargo.rules)
            wagon->outlets |= cargo.outlets = outlets_of(convoy, cargo.rules = rules);
        cargo.index = (uint16_t)index;
        wagon->cargoes[wagon->count + taken] = cargo;
        wagon->packets[wagon->count + taken] = packet;
    }
    wagon->count += taken;
    cursor->verdict += taken;
    if ((cursor->left -= taken))
        cursor_settle(cursor);
}

/* Returns how many cursors have more. */
static unsigned load(const struct convoy *convoy, struct wagon *wagon, struct cursor cursors[],
                     unsigned count)
{
    wagon->count = wagon->outlets = 0;
    while (count && wagon->count < STAGED_MOST) {
        uint64_t next_ns;
        struct cursor *oldest = cursor_oldest(cursors, count, &next_ns);
        load_some(convoy, wagon, oldest, next_ns);
        if (!oldest->left)
            *oldest = cursors[--count];
    }
    return count;
}

static struct destination *destination_of(const struct convoy *convoy, unsigned outlet)
{
    return convoy->ruleset->outlets[outlet]->destination;
}

/* If one destination cannot, the whole load is left to outlets_take. */
static void stage(const struct convoy *convoy, struct wagon *wagon)
{
    uint32_t counts[MAX_DESTINATIONS] = {0};
    for (uint64_t outlets = wagon->outlets; outlets;) {
        unsigned outlet = take_lowest_bit(&outlets);
        uint32_t count = 0;
        for (uint32_t i = 0; i < wagon->count; i++) {
            wagon->chosen[count] = wagon->packets[i];
            count += wagon->cargoes[i].outlets >> outlet & 1;
        }
        struct destination *destination = destination_of(convoy, outlet);
        if (destination->ops->staging->stage(destination, wagon->chosen, count,
                                             wagon->frames[outlet])) {
            counts[outlet] = count;
            continue;
        }
        while (outlet--)
            if (counts[outlet])
                destination_of(convoy, outlet)
                    ->ops->staging->discard(wagon->frames[outlet], counts[outlet]);
        wagon->outlets = outlets = 0;
        for (uint32_t i = 0; i < wagon->count; i++)
            wagon->cargoes[i].outlets = 0;
    }
}

/* A stretch of staged packets, and then perhaps one that is not. */
struct stretch {
    uint32_t end;
    uint32_t counts[MAX_DESTINATIONS];
};

static void measure_stretch(struct wagon *wagon, uint32_t first, struct stretch *stretch)
{
    for (uint64_t outlets = wagon->outlets; outlets;)
        stretch->counts[take_lowest_bit(&outlets)] = 0;
    for (stretch->end = first;
         stretch->end < wagon->count && wagon->cargoes[stretch->end].outlets;) {
        struct cargo cargo = wagon->cargoes[stretch->end];
        uint32_t alike = 1;
        while (stretch->end + alike < wagon->count &&
               wagon->cargoes[stretch->end + alike].rules == cargo.rules)
            alike++;
        for (uint64_t outlets = cargo.outlets; outlets;)
            stretch->counts[take_lowest_bit(&outlets)] += alike;
        while (cargo.rules)
            wagon->matches[take_lowest_bit(&cargo.rules)] += alike;
        wagon->staged += alike;
        stretch->end += alike;
    }
}

static uint64_t time_of(const struct convoy *convoy, const struct wagon *wagon, uint32_t place)
{
    return wagon->packets[place].time_ns -
           convoy->round->spans[wagon->cargoes[place].span].clock_offset;
}

static void take_plainly(const struct convoy *convoy, struct wagon *wagon, uint32_t place)
{
    static const struct pick plain;
    struct cargo cargo = wagon->cargoes[place];
    struct kept kept = {wagon->packets[place], cargo.rules, cargo.index,
                        convoy->round->spans[cargo.span].infos[cargo.index].send_to};
    wagon->closed +=
        outlets_take(convoy->outlets, &convoy->origins[cargo.span], &kept, &plain) != OUTCOME_OPEN;
}

/* `stretch` is the first. */
static void unload(const struct convoy *convoy, struct wagon *wagon, struct stretch *stretch)
{
    uint32_t sent[MAX_DESTINATIONS] = {0};
    bool is_late = time_of(convoy, wagon, 0) < convoy->merge->latest_ns;
    for (uint32_t place = is_late ? 0 : wagon->count - 1; place < wagon->count; place++)
        merge_note_time(convoy->merge, convoy->outlets->tally, time_of(convoy, wagon, place));
    for (;; measure_stretch(wagon, stretch->end + 1, stretch)) {
        for (uint64_t outlets = wagon->outlets; outlets;) {
            unsigned outlet = take_lowest_bit(&outlets);
            uint32_t count = stretch->counts[outlet];
            if (count)
                outlets_send_staged(convoy->outlets, convoy->ruleset->outlets[outlet],
                                    wagon->frames[outlet] + sent[outlet], count, convoy->may_wait);
            sent[outlet] += count;
        }
        if (stretch->end == wagon->count)
            return;
        take_plainly(convoy, wagon, stretch->end);
    }
}

static void drive(void *context, unsigned number)
{
    struct convoy *convoy = context;
    struct wagon *wagon = &convoy->wagons[number];
    for (unsigned slice; (slice = convoy->next_slice++) < convoy->cuts.slice_count;) {
        struct cursor cursors[MAX_QUEUES];
        unsigned count = cuts_open(&convoy->cuts, slice, cursors);
        while (count) {
            struct stretch stretch;
            count = load(convoy, wagon, cursors, count);
            stage(convoy, wagon);
            measure_stretch(wagon, 0, &stretch);
            gang_await(&convoy->turn, slice);
            unload(convoy, wagon, &stretch);
        }
        gang_await(&convoy->turn, slice);
        atomic_store_explicit(&convoy->turn, slice + 1, memory_order_release);
    }
}

/* Returns how many have their outcome. */
static uint32_t count_wagon(const struct convoy *convoy, struct wagon *wagon)
{
    uint32_t closed = wagon->staged + wagon->closed;
    counter_add(&convoy->outlets->tally->kept, wagon->staged);
    for (uint64_t rules = convoy->rules; rules;) {
        unsigned rule = take_lowest_bit(&rules);
        counter_add(&convoy->ruleset->routes[rule].account->tally.counts[RULE_PACKETS],
                    wagon->matches[rule]);
        wagon->matches[rule] = 0;
    }
    wagon->staged = wagon->closed = 0;
    return closed;
}

uint32_t convoy_run(struct convoy *convoy, const struct round *round, const struct origin origins[],
                    struct merge *merge, struct outlets *outlets)
{
    convoy->merge = merge;
    convoy->outlets = outlets;
    convoy->round = round;
    convoy->origins = origins;
    convoy->ruleset = (*outlets->live)->ruleset;
    convoy->rules = staging_rules(convoy->ruleset);
    convoy->may_wait = catchup_fullest(&outlets->catchup) < PATIENT_FILL_MOST;
    convoy->next_slice = convoy->turn = 0;
    cuts_make(&convoy->cuts, round,
              round->packet_count >= GANG_PACKETS_LEAST ? convoy->gang : NULL);
    struct gang *gang = convoy->cuts.slice_count >= GANG_SLICES_LEAST ? convoy->gang : NULL;
    unsigned wagon_count = gang ? gang->member_count : 1;
    gang_run(gang, drive, convoy, wagon_count);
    uint32_t closed = 0;
    for (unsigned i = 0; i < wagon_count; i++)
        closed += count_wagon(convoy, &convoy->wagons[i]);
    counter_add(&outlets->tally->filtered, round->packet_count - MIN(closed, round->packet_count));
    return closed;
}
