#include "flow/names/defrag.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "flow/device/name_hash.h"
#include "flow/ip_fragment.h"
#include "flow/plan.h"

#define DEFRAG_MOST_BYTES (32 * MIB)
#define WAIT_NS (5 * SECOND)
/* Once a datagram is whole, only a mirror's copies can still be its own. */
#define COPIES_NS (10 * MS)
/* A fragment that has waited longer for its first may be what is left of another datagram. */
#define TRUST_NS (100 * MS)
#define MARKED_BYTES 96 /* enough to reach a sequence number in a tunnel */
/* In less of a payload, the worker may not know the start of a name for one. */
#define TELLING_BYTES 64
#define NEVER_ZERO (UINT64_C(1) << 63)

void defrag_init(struct defrag *defrag)
{
    for (size_t i = 0; i < COUNT_OF(defrag->joining); i++)
        TAILQ_INIT(&defrag->joining[i]);
}

static void stop_joining(struct defrag *defrag, struct noted_datagram *noted)
{
    if (!noted->is_joining)
        return;
    TAILQ_REMOVE(&defrag->joining[noted->has_first], noted, by_age);
    partial_clear(&noted->partial, &defrag->meter);
    noted->is_joining = false;
    counter_set(&defrag->counts[NAMES_USED_BYTES], defrag->meter.used_bytes);
}

/* Without its first fragment, it is not known to be wanted. */
static void give_up(struct defrag *defrag, struct noted_datagram *noted, enum name_count cause)
{
    counter_add(&defrag->counts[cause],
                noted->is_joining && (noted->has_first || cause == NAMES_EVICTED));
    stop_joining(defrag, noted);
}

void defrag_clear(struct defrag *defrag)
{
    for (size_t i = 0; i < COUNT_OF(defrag->joining); i++)
        while (!TAILQ_EMPTY(&defrag->joining[i]))
            stop_joining(defrag, TAILQ_FIRST(&defrag->joining[i]));
}

static uint64_t hash_bytes(const void *bytes, uint32_t size)
{
    uint64_t hash = flow_seed();
    for (uint32_t at = 0; at < size; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const uint8_t *)bytes + at, MIN(size - at, sizeof word));
        hash = table_hash(hash ^ word);
    }
    return hash;
}

struct fragment_label defrag_label(const struct block_view *view, uint32_t index, uint32_t hash)
{
    struct packet packet = view_packet(view, index);
    struct ip_fragment fragment;
    /* A rule may want only the copy under one tag. */
    if (!ip_fragments_read(view, index, SCOPE_PARTS, &fragment, 1) ||
        fragment.size > packet.size - fragment.data)
        return (struct fragment_label){0};
    const uint8_t *data = packet.data + fragment.data;
    uint32_t marked = MIN(fragment.size, MARKED_BYTES);
    struct fragment_label label = {
        .datagram = hash_bytes(&fragment.name, sizeof fragment.name) | NEVER_ZERO,
        .mark = {(uint32_t)hash_bytes(data, marked),
                 (uint32_t)hash_bytes(data + fragment.size - marked, marked),
                 (uint16_t)fragment.offset, (uint16_t)fragment.size},
        .is_last = fragment.is_last,
    };
    if (fragment.offset)
        return label;
    struct gpucap_layers layers;
    gpucap_parse(packet.data, packet.size, view->link_type, &layers);
    bool is_in_doubt =
        layers.payload_size < TELLING_BYTES || (layers.protocol != 6 && has_dns_port(&layers));
    if (layers.transport && (is_in_doubt || (hash & NAME_HASH_VALID)))
        label.hash = hash | (is_in_doubt ? NAME_HASH_OPENS : 0);
    return label;
}

static uint64_t age_of(const struct noted_datagram *noted, uint64_t now_ns)
{
    return MAX(noted->time_ns, now_ns) - MIN(noted->time_ns, now_ns);
}

static bool is_whole(const struct noted_datagram *noted)
{
    return noted->has_first && !noted->is_joining && noted->size &&
           noted->seen_bytes >= noted->size;
}

/* NULL if there is none with that name. */
static struct noted_datagram *find(struct defrag *defrag, uint64_t datagram)
{
    for (uint64_t number = defrag->newest[datagram % DEFRAG_DATAGRAMS];
         number && defrag->count - number < DEFRAG_DATAGRAMS;) {
        struct noted_datagram *noted = &defrag->datagrams[number % DEFRAG_DATAGRAMS];
        if (noted->datagram == datagram)
            return noted;
        number = noted->earlier;
    }
    return NULL;
}

/* One wild timestamp in a file expires next to nothing. */
static void make_room(struct defrag *defrag, uint64_t now_ns)
{
    for (struct noted_list *list = defrag->joining;
         list < defrag->joining + COUNT_OF(defrag->joining); list++) {
        if (!TAILQ_EMPTY(list) && age_of(TAILQ_FIRST(list), now_ns) > WAIT_NS)
            give_up(defrag, TAILQ_FIRST(list), NAMES_TIMED_OUT);
        while (!TAILQ_EMPTY(list) && defrag->meter.used_bytes > DEFRAG_MOST_BYTES)
            give_up(defrag, TAILQ_FIRST(list), NAMES_EVICTED);
    }
}

/* `noted` is an earlier one with that name, whose place it takes; or NULL. */
static struct noted_datagram *begin(struct defrag *defrag, struct noted_datagram *noted,
                                    uint64_t datagram, uint64_t now_ns)
{
    if (noted) {
        give_up(defrag, noted, NAMES_TIMED_OUT);
    } else {
        uint64_t *newest = &defrag->newest[datagram % DEFRAG_DATAGRAMS];
        noted = &defrag->datagrams[++defrag->count % DEFRAG_DATAGRAMS];
        give_up(defrag, noted, noted->has_first ? NAMES_EVICTED : NAMES_TIMED_OUT);
        noted->earlier = *newest;
        *newest = defrag->count;
    }
    *noted = (struct noted_datagram){datagram, noted->earlier, now_ns, .is_joining = true};
    TAILQ_INSERT_TAIL(&defrag->joining[false], noted, by_age);
    return noted;
}

/* NULL if it has had no fragment at that offset, as far as is known. */
static const struct fragment_mark *mark_at(const struct noted_datagram *noted, uint16_t offset)
{
    for (unsigned i = 0; i < noted->mark_count; i++)
        if (noted->marks[i].offset == offset)
            return &noted->marks[i];
    return NULL;
}

static void note(struct defrag *defrag, struct noted_datagram *noted, struct fragment_label label)
{
    if (noted->mark_count == DEFRAG_MARKS && !label.mark.offset && !noted->has_first)
        noted->mark_count--;
    if (noted->mark_count < DEFRAG_MARKS)
        noted->marks[noted->mark_count++] = label.mark;
    noted->seen_bytes += label.mark.size;
    if (label.is_last)
        noted->size = label.mark.offset + (uint32_t)label.mark.size;
    if (label.mark.offset || noted->has_first)
        return;
    if (noted->is_joining) {
        TAILQ_REMOVE(&defrag->joining[false], noted, by_age);
        TAILQ_INSERT_TAIL(&defrag->joining[true], noted, by_age);
    }
    noted->has_first = true;
    if (!label.hash)
        stop_joining(defrag, noted);
}

static struct joined_packet *add(struct defrag *defrag, struct noted_datagram *noted,
                                 const struct block_view *view, uint32_t index,
                                 struct fragment_label label)
{
    note(defrag, noted, label);
    if (!noted->is_joining)
        return NULL;
    noted->has_overflowed |= !partial_add(&noted->partial, &defrag->meter, view, index);
    counter_set(&defrag->counts[NAMES_USED_BYTES], defrag->meter.used_bytes);
    struct joined_packet *first = noted->partial.first;
    if (first && !label.mark.offset) {
        first->hash = label.hash;
        first->is_first_read = first->first_payload_size >= TELLING_BYTES;
    }
    struct joined_packet *joined = partial_join(&noted->partial, noted->size, view);
    if (joined) {
        joined->is_first_read &= label.mark.offset != 0;
        stop_joining(defrag, noted);
    } else if (noted->has_overflowed && noted->has_first) {
        give_up(defrag, noted, NAMES_OVERFLOWED);
    }
    return joined;
}

struct joined_packet *defrag_take(struct defrag *defrag, const struct block_view *view,
                                  uint32_t index, struct fragment_label label)
{
    uint64_t now_ns = view_time(view, index);
    make_room(defrag, now_ns);
    struct noted_datagram *noted = find(defrag, label.datagram);
    const struct fragment_mark *mark = noted ? mark_at(noted, label.mark.offset) : NULL;
    bool is_current = noted && age_of(noted, now_ns) <= (is_whole(noted) ? COPIES_NS : WAIT_NS);
    if (is_current && mark && memcmp(mark, &label.mark, sizeof *mark) == 0)
        return NULL;
    if (!is_current || is_whole(noted) ||
        (mark && (mark->start != label.mark.start || mark->size == label.mark.size)))
        noted = begin(defrag, noted, label.datagram, now_ns);
    struct joined_packet *joined = add(defrag, noted, view, index, label);
    if (!joined || label.mark.offset || age_of(noted, now_ns) <= TRUST_NS)
        return joined;
    enum checksum checksum = joined_packet_check(joined);
    if (checksum == CHECKSUM_RIGHT)
        return joined;
    /* Its own later fragments may be yet to come. */
    free(add(defrag, begin(defrag, noted, label.datagram, now_ns), view, index, label));
    if (checksum == CHECKSUM_ABSENT)
        return joined; /* as its receiver would join it */
    free(joined);
    return NULL;
}
