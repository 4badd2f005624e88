#include "datapath/undecoded.h"

#include <stdio.h>

/* conf/alerts.yml has the same. */
static const uint16_t never_ip[] = {
    UNDECODED_LLC, /* spanning tree, CDP, IS-IS */
    0x0806,        /* ARP */
    0x0842,        /* Wake-on-LAN */
    0x8035,        /* RARP */
    0x8808,        /* flow control */
    0x8809,        /* LACP */
    0x8863,        /* PPPoE discovery */
    0x888e,        /* 802.1X */
    0x88cc,        /* LLDP */
    0x88f7,        /* PTP */
    0x8902,        /* CFM */
    0x9000,        /* loopback tests */
};

static void add(struct counters *counters, uint32_t mark, uint32_t count)
{
    struct undecoded_counter *last = &counters->undecoded[UNDECODED_TYPES - 1];
    struct undecoded_counter *slot = mark == UNDECODED_OTHER ? last : counters->undecoded;
    while (slot < last && counter_get(&slot->mark) && counter_get(&slot->mark) != mark)
        slot++;
    counter_add(&slot->count, count);
    counter_set(&slot->mark, slot == last ? UNDECODED_OTHER : mark);
}

void undecoded_count(struct counters *counters, const uint8_t *results,
                     const struct results_shape *shape, const struct batch *batch)
{
    if (!shape->ip_rules)
        return;
    const struct tally *tallies = (const struct tally *)(results + results_tallies(shape, batch));
    for (uint32_t block = 0; block < batch->block_count; block++) {
        for (size_t i = 0; i < TALLY_SLOTS; i++) {
            uint32_t slot = READ_ONCE(tallies[block].slots[i]);
            if (!(slot >> TALLY_COUNT_BITS))
                break;
            add(counters, slot >> TALLY_COUNT_BITS, slot % (1u << TALLY_COUNT_BITS));
        }
    }
}

void undecoded_read(const struct counters *counters, struct stats *stats)
{
    static const char *const words[] = {
        [UNDECODED_NO_TYPE] = "none", [UNDECODED_LLC] = "llc", [UNDECODED_OTHER] = "other"};
    struct undecoded_stats *next = stats->undecoded;
    for (size_t i = 0; i < UNDECODED_TYPES; i++) {
        uint16_t mark = (uint16_t)counter_get(&counters->undecoded[i].mark);
        if (!mark)
            continue;
        if (mark < COUNT_OF(words))
            TEXT_SET(next->type, words[mark]);
        else
            snprintf(next->type, sizeof next->type, "0x%04x", mark);
        for (size_t each = 0; each < COUNT_OF(never_ip); each++)
            next->is_expected |= mark == never_ip[each];
        next++->count = counter_get(&counters->undecoded[i].count);
    }
}
