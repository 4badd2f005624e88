#include "flow/names/defrag.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "flow/device/name_hash.h"
#include "flow/plan.h"

#define DEFRAG_MOST_BYTES (32 * MIB)
/* A busy tunnel uses its identifications again long before a receiver would give up. */
#define WAIT_NS (5 * SECOND)
#define PASSED_NS (10 * MS)

struct partial_datagram {
    TAILQ_ENTRY(partial_datagram) by_age;
    LIST_ENTRY(partial_datagram) in_chain;
    uint64_t datagram;
    uint64_t time_ns;
    uint32_t size; /* 0 until its last fragment has come */
    struct byte_window window;
    struct joined_packet *first; /* or NULL. It ends where the fragment's part does. */
    uint32_t data;               /* where that part starts */
    uint32_t payload_end_most;
};

void defrag_init(struct defrag *defrag)
{
    TAILQ_INIT(&defrag->by_age);
}

static void forget(struct defrag *defrag, struct partial_datagram *partial)
{
    TAILQ_REMOVE(&defrag->by_age, partial, by_age);
    LIST_REMOVE(partial, in_chain);
    window_clear(&partial->window, &defrag->meter);
    meter_free(&defrag->meter, partial->first);
    meter_free(&defrag->meter, partial);
    counter_set(&defrag->counts[NAMES_USED_BYTES], defrag->meter.used_bytes);
}

/* Without its first fragment, it is not known to have had a name. */
static void give_up(struct defrag *defrag, struct partial_datagram *partial, enum name_count cause)
{
    counter_add(&defrag->counts[cause], partial->first || cause == NAMES_EVICTED);
    forget(defrag, partial);
}

void defrag_clear(struct defrag *defrag)
{
    while (!TAILQ_EMPTY(&defrag->by_age))
        forget(defrag, TAILQ_FIRST(&defrag->by_age));
}

struct fragment_label defrag_label(const struct block_view *view, uint32_t index, uint32_t hash)
{
    struct ip_fragment fragment;
    if (!ip_fragments_read(view, index, &fragment, 1))
        return (struct fragment_label){0};
    uint64_t datagram = flow_seed();
    for (int i = 0; i < KEY_WORDS; i++)
        datagram = table_hash(datagram ^ fragment.name.words[i]);
    struct fragment_label label = {MAX(datagram, 1), .is_first = !fragment.offset};
    if (!label.is_first)
        return label;
    struct packet packet = view_packet(view, index);
    struct gpucap_layers layers;
    gpucap_parse(packet.data, packet.size, view->link_type, &layers);
    if (!layers.transport)
        return label;
    /* The worker reads DNS datagrams by itself, and gives them no hash. */
    if (layers.protocol != 6 && has_dns_port(&layers) && !(hash & NAME_HASH_VALID))
        hash |= (uint32_t)datagram << NAME_HASH_FLAG_BITS | NAME_HASH_OPENS | NAME_HASH_VALID;
    label.hash = hash & NAME_HASH_VALID ? hash : 0;
    return label;
}

static bool is_within(uint64_t one_ns, uint64_t other_ns, uint64_t span_ns)
{
    return MAX(one_ns, other_ns) - MIN(one_ns, other_ns) <= span_ns;
}

static struct partial_datagram *find(struct defrag *defrag, uint64_t datagram, uint64_t now_ns)
{
    struct partial_datagram *partial = LIST_FIRST(&defrag->chains[datagram % DEFRAG_CHAINS]);
    while (partial && partial->datagram != datagram)
        partial = LIST_NEXT(partial, in_chain);
    if (!partial || is_within(partial->time_ns, now_ns, WAIT_NS))
        return partial;
    give_up(defrag, partial, NAMES_TIMED_OUT);
    return NULL;
}

static struct partial_datagram *add(struct defrag *defrag, uint64_t datagram, uint64_t now_ns)
{
    /* One wild timestamp in a file expires next to nothing. */
    for (int left = 2; left && !TAILQ_EMPTY(&defrag->by_age) &&
                       !is_within(TAILQ_FIRST(&defrag->by_age)->time_ns, now_ns, WAIT_NS);
         left--)
        give_up(defrag, TAILQ_FIRST(&defrag->by_age), NAMES_TIMED_OUT);

    struct partial_datagram *partial = meter_resize(&defrag->meter, NULL, sizeof *partial);
    *partial = (struct partial_datagram){.datagram = datagram, .time_ns = now_ns};
    TAILQ_INSERT_TAIL(&defrag->by_age, partial, by_age);
    LIST_INSERT_HEAD(&defrag->chains[datagram % DEFRAG_CHAINS], partial, in_chain);
    return partial;
}

static void keep_first(struct defrag *defrag, struct partial_datagram *partial,
                       struct packet packet, uint32_t link_type, const struct ip_fragment *fragment,
                       uint32_t hash)
{
    uint32_t size = fragment->data + fragment->size;
    struct joined_packet *first = meter_resize(&defrag->meter, NULL, sizeof *first + size);
    *first = (struct joined_packet){hash, .size = size};
    memcpy(first->bytes, packet.data, size);
    gpucap_parse(first->bytes, size, link_type, &first->layers);
    first->first_payload_size = first->layers.payload_size;
    uint32_t inner = first->layers.ip[MAX(first->layers.ip_count, 1) - 1];
    partial->first = first;
    partial->data = fragment->data;
    partial->payload_end_most =
        inner == fragment->ip ? UINT32_MAX : inner + first->layers.ip_length;
}

/* Whether it is of another datagram with the same identification, rather than a mirror's copy. */
static bool is_another_first(const struct partial_datagram *partial, const uint8_t *data,
                             uint32_t size)
{
    const struct joined_packet *first = partial->first;
    return first && (first->size - partial->data != size ||
                     memcmp(first->bytes + partial->data, data, size) != 0);
}

/* NULL while a part is missing. */
static struct joined_packet *join(const struct partial_datagram *partial)
{
    const struct joined_packet *first = partial->first;
    const uint8_t *rest;
    if (!first || !partial->size)
        return NULL;
    uint32_t had = first->size - partial->data;
    uint32_t lacked = partial->size - MIN(had, partial->size);
    if (!lacked || window_get(&partial->window, had, &rest) < lacked)
        return NULL;
    struct joined_packet *joined = must(malloc(sizeof *joined + first->size + lacked));
    memcpy(mempcpy(joined, first, offsetof(struct joined_packet, bytes) + first->size), rest,
           lacked);
    joined->size += lacked;
    uint32_t end = MIN(joined->size, partial->payload_end_most);
    if (end > joined->layers.payload + joined->layers.payload_size)
        joined->layers.payload_size = end - joined->layers.payload;
    return joined;
}

struct joined_packet *defrag_take(struct defrag *defrag, const struct block_view *view,
                                  uint32_t index, struct fragment_label label)
{
    while (defrag->meter.used_bytes > DEFRAG_MOST_BYTES)
        give_up(defrag, TAILQ_FIRST(&defrag->by_age), NAMES_EVICTED);
    struct packet packet = view_packet(view, index);
    struct passed_datagram *passed = &defrag->passed[label.datagram % DEFRAG_PASSED];
    struct partial_datagram *partial = find(defrag, label.datagram, packet.time_ns);
    struct joined_packet *joined = NULL;
    bool is_wanted = label.is_first ? label.hash != 0
                                    : partial || passed->datagram != label.datagram ||
                                          !is_within(passed->time_ns, packet.time_ns, PASSED_NS);
    struct ip_fragment fragment;
    /* What a snaplen has cut can never be whole. */
    if (is_wanted && ip_fragments_read(view, index, &fragment, 1) &&
        fragment.size <= packet.size - fragment.data) {
        const uint8_t *data = packet.data + fragment.data;
        if (partial && label.is_first && is_another_first(partial, data, fragment.size)) {
            give_up(defrag, partial, NAMES_TIMED_OUT);
            partial = NULL;
        }
        partial = partial ? partial : add(defrag, label.datagram, packet.time_ns);
        if (label.is_first && !partial->first)
            keep_first(defrag, partial, packet, view->link_type, &fragment, label.hash);
        if (fragment.is_last)
            partial->size = fragment.offset + fragment.size;
        bool fits = label.is_first || window_put(&partial->window, &defrag->meter, fragment.offset,
                                                 data, fragment.size);
        counter_add(&defrag->counts[NAMES_OVERFLOWED], !fits && partial->first);
        counter_set(&defrag->counts[NAMES_USED_BYTES], defrag->meter.used_bytes);
        if (fits && !(joined = join(partial)))
            return NULL;
        if (joined)
            joined->ends_with_first = label.is_first;
    }
    if (partial)
        forget(defrag, partial);
    *passed = (struct passed_datagram){label.datagram, packet.time_ns};
    return joined;
}
