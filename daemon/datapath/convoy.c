#include "datapath/convoy.h"

#define THREAD_POOL_PACKETS_LEAST 8192
#define THREAD_POOL_SLICES_LEAST 3
/* Waiting for one port must never cost the other sinks a packet. */
#define PATIENT_FILL_MOST 0.75

bool convoy_prepare(struct convoy *convoy, const struct outlets *outlets, uint64_t now_ns)
{
    const struct worker_instance *live = *outlets->live;
    if (outlets->blocking || outlets->packet_limit || outlets->tail_client_count ||
        live->next_live || now_ns < outlets->backpressure.end_ns)
        return false;
    gates_arrange(&convoy->gates, live->ruleset);
    return convoy->gates.count;
}

/* Takes one packet, and then those in its view that are no later than `until_ns`. */
static void load_some(const struct convoy *convoy, struct wagon *wagon, struct cursor *cursor,
                      uint64_t until_ns)
{
    const struct block_view *view = cursor->view;
    uint32_t most =
        MIN(MIN(cursor->left, STAGED_MOST - wagon->count), view->verdict_count - cursor->verdict);
    uint64_t all = bits_below(convoy->gates.ruleset->rule_count);
    unsigned queue = origin_queue(&convoy->origins[view->number]);
    struct cargo *cargo = NULL;
    uint32_t taken = 0;
    for (; taken < most; taken++) {
        uint32_t index = view_verdict_index(view, cursor->verdict + taken);
        uint64_t rules = READ_ONCE(view->verdicts[cursor->verdict + taken].rules) & all;
        struct packet packet = view_packet(view, index);
        if (taken && packet.time_ns - view->clock_offset > until_ns)
            break;
        __builtin_prefetch(&view->verdicts[cursor->verdict + taken + 16]);
        __builtin_prefetch(&view->infos[index + 16]);
        __builtin_prefetch(packet.data, 0, 2);
        if (!cargo || rules != cargo->rules) {
            cargo = &wagon->cargoes[wagon->cargo_count++];
            *cargo = (struct cargo){rules, gates_for(&convoy->gates, rules, queue), view->number,
                                    (uint16_t)(wagon->count + taken), 0};
            wagon->gates |= cargo->gates;
        }
        cargo->count++;
        wagon->indexes[wagon->count + taken] = (uint16_t)index;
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
    wagon->count = wagon->cargo_count = wagon->gates = 0;
    while (count && wagon->count < STAGED_MOST) {
        uint64_t next_ns;
        struct cursor *oldest = cursor_oldest(cursors, count, &next_ns);
        load_some(convoy, wagon, oldest, next_ns);
        if (!oldest->left)
            *oldest = cursors[--count];
    }
    return count;
}

static struct sink *sink_of(const struct convoy *convoy, unsigned gate)
{
    return convoy->gates.list[gate].sink_entry->sink;
}

/* Returns how many there are. */
static uint32_t choose(struct wagon *wagon, unsigned gate)
{
    uint32_t count = 0;
    for (const struct cargo *cargo = wagon->cargoes; cargo < wagon->cargoes + wagon->cargo_count;
         cargo++)
        for (uint32_t i = 0; cargo->gates >> gate & 1 && i < cargo->count; i++)
            wagon->chosen[count++] = wagon->packets[cargo->first + i];
    return count;
}

/* If one sink cannot, the whole load is left to outlets_take. */
static void stage(const struct convoy *convoy, struct wagon *wagon)
{
    uint32_t counts[GATES_MOST] = {0};
    for (uint64_t gates = wagon->gates; gates;) {
        unsigned gate = take_lowest_bit(&gates);
        uint32_t count = choose(wagon, gate);
        struct sink *sink = sink_of(convoy, gate);
        wagon->sent[gate] = 0;
        if (sink->ops->staging->stage(sink, wagon->chosen, count, wagon->frames[gate])) {
            counts[gate] = count;
            continue;
        }
        while (gate--)
            if (counts[gate])
                sink_of(convoy, gate)->ops->staging->discard(wagon->frames[gate], counts[gate]);
        wagon->gates = gates = 0;
        for (uint32_t i = 0; i < wagon->cargo_count; i++)
            wagon->cargoes[i].gates = 0;
    }
}

/* A stretch of staged cargoes, and then perhaps one that is not. */
struct stretch {
    uint32_t end;
    uint32_t gates;
    uint32_t counts[GATES_MOST]; /* only for those */
};

static void measure_stretch(struct wagon *wagon, uint32_t first, struct stretch *stretch)
{
    stretch->gates = 0;
    for (uint64_t gates = wagon->gates; gates;)
        stretch->counts[take_lowest_bit(&gates)] = 0;
    for (stretch->end = first;
         stretch->end < wagon->cargo_count && wagon->cargoes[stretch->end].gates; stretch->end++) {
        const struct cargo *cargo = &wagon->cargoes[stretch->end];
        for (uint64_t gates = cargo->gates; gates;)
            stretch->counts[take_lowest_bit(&gates)] += cargo->count;
        for (uint64_t rules = cargo->rules; rules;)
            wagon->matches[take_lowest_bit(&rules)] += cargo->count;
        wagon->staged += cargo->count;
        stretch->gates |= cargo->gates;
    }
}

static uint64_t time_of(const struct convoy *convoy, const struct wagon *wagon,
                        const struct cargo *cargo, uint32_t nth)
{
    return wagon->packets[cargo->first + nth].time_ns -
           convoy->burst->views[cargo->view].clock_offset;
}

/* Unless some are late, only the last one matters. */
static void note_times(const struct convoy *convoy, const struct wagon *wagon)
{
    const struct cargo *last = &wagon->cargoes[wagon->cargo_count - 1];
    bool is_late = time_of(convoy, wagon, wagon->cargoes, 0) < convoy->merge->latest_ns;
    for (const struct cargo *cargo = is_late ? wagon->cargoes : last; cargo <= last; cargo++)
        for (uint32_t i = is_late ? 0 : cargo->count - 1u; i < cargo->count; i++)
            merge_note_time(convoy->merge, convoy->outlets->counters,
                            time_of(convoy, wagon, cargo, i));
}

static void take_plainly(const struct convoy *convoy, struct wagon *wagon,
                         const struct cargo *cargo)
{
    static const struct pick plain;
    for (uint32_t place = cargo->first; place < cargo->first + cargo->count; place++) {
        uint32_t index = wagon->indexes[place];
        struct kept kept = {wagon->packets[place], cargo->rules, index,
                            convoy->burst->views[cargo->view].infos[index].send_to};
        wagon->closed += outlets_take(convoy->outlets, &convoy->origins[cargo->view], &kept,
                                      &plain) != OUTCOME_OPEN;
    }
}

static void announce(const struct convoy *convoy, const struct stretch *stretch)
{
    for (uint64_t gates = stretch->gates; gates;) {
        unsigned gate = take_lowest_bit(&gates);
        outlets_announce(convoy->outlets, convoy->gates.list[gate].sink_entry,
                         stretch->counts[gate]);
    }
}

static void send_through(const struct convoy *convoy, struct wagon *wagon, unsigned gate,
                         uint32_t count)
{
    struct sink *sink = sink_of(convoy, gate);
    sink->ops->staging->send(sink, convoy->gates.list[gate].queue,
                             wagon->frames[gate] + wagon->sent[gate], count, convoy->may_wait);
    wagon->sent[gate] += count;
}

/* Does all but send the last stretch, which it leaves in place of the first. */
static void lead(const struct convoy *convoy, struct wagon *wagon, unsigned slice,
                 struct stretch *stretch)
{
    note_times(convoy, wagon);
    for (; stretch->end < wagon->cargo_count; measure_stretch(wagon, stretch->end + 1, stretch)) {
        /* What is not staged may use any gate, so the earlier slices must be through them all. If
         * it lingers in a sink, it goes before that sink's gates are next used. */
        thread_pool_await(&convoy->turns[convoy->gates.count - 1].slice, slice);
        announce(convoy, stretch);
        for (uint64_t gates = stretch->gates; gates;) {
            unsigned gate = take_lowest_bit(&gates);
            send_through(convoy, wagon, gate, stretch->counts[gate]);
        }
        take_plainly(convoy, wagon, &wagon->cargoes[stretch->end]);
    }
    announce(convoy, stretch);
}

static void pass_turn(struct turn *turn, unsigned slice)
{
    atomic_store_explicit(&turn->slice, slice + 1, memory_order_release);
}

/* A slice keeps its turns until its last load, which may be empty. */
static void unload(struct convoy *convoy, struct wagon *wagon, unsigned slice, bool is_last)
{
    struct stretch stretch;
    measure_stretch(wagon, 0, &stretch);
    thread_pool_await(&convoy->lead.slice, slice);
    if (wagon->count)
        lead(convoy, wagon, slice, &stretch);
    if (is_last)
        pass_turn(&convoy->lead, slice);
    for (unsigned gate = 0; gate < convoy->gates.count; gate++) {
        thread_pool_await(&convoy->turns[gate].slice, slice);
        if (stretch.gates >> gate & 1)
            send_through(convoy, wagon, gate, stretch.counts[gate]);
        if (is_last)
            pass_turn(&convoy->turns[gate], slice);
    }
}

static void drive(void *context, unsigned number)
{
    struct convoy *convoy = context;
    struct wagon *wagon = &convoy->wagons[number];
    for (unsigned slice; (slice = convoy->next_slice++) < convoy->cuts.slice_count;) {
        struct cursor cursors[MAX_QUEUES];
        unsigned count = cuts_open(&convoy->cuts, slice, cursors);
        do {
            count = load(convoy, wagon, cursors, count);
            stage(convoy, wagon);
            unload(convoy, wagon, slice, !count);
        } while (count);
    }
}

/* Returns how many have their outcome. */
static uint32_t count_wagon(const struct convoy *convoy, struct wagon *wagon)
{
    uint32_t closed = wagon->staged + wagon->closed;
    counter_add(&convoy->outlets->counters->kept, wagon->staged);
    for (uint64_t rules = convoy->gates.rules; rules;) {
        unsigned rule = take_lowest_bit(&rules);
        counter_add(&convoy->gates.ruleset->routes[rule].account->counters.counts[RULE_PACKETS],
                    wagon->matches[rule]);
        wagon->matches[rule] = 0;
    }
    wagon->staged = wagon->closed = 0;
    return closed;
}

uint32_t convoy_run(struct convoy *convoy, const struct burst *burst, const struct origin origins[],
                    struct merge *merge, struct outlets *outlets)
{
    convoy->merge = merge;
    convoy->outlets = outlets;
    convoy->burst = burst;
    convoy->origins = origins;
    convoy->may_wait = backpressure_fullest(&outlets->backpressure) < PATIENT_FILL_MOST;
    convoy->next_slice = convoy->lead.slice = 0;
    for (unsigned gate = 0; gate < convoy->gates.count; gate++)
        convoy->turns[gate].slice = 0;
    cuts_make(&convoy->cuts, burst,
              burst->packet_count >= THREAD_POOL_PACKETS_LEAST ? convoy->thread_pool : NULL);
    struct thread_pool *thread_pool =
        convoy->cuts.slice_count >= THREAD_POOL_SLICES_LEAST ? convoy->thread_pool : NULL;
    unsigned wagon_count = thread_pool ? thread_pool->member_count : 1;
    thread_pool_run(thread_pool, drive, convoy, wagon_count);
    uint32_t closed = 0;
    for (unsigned i = 0; i < wagon_count; i++)
        closed += count_wagon(convoy, &convoy->wagons[i]);
    counter_add(&outlets->counters->filtered,
                burst->packet_count - MIN(closed, burst->packet_count));
    return closed;
}
