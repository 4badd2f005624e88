/* The counts that the datapath keeps and any thread reads. */
#pragma once

#include "base/counter.h"

/* Why a packet was dropped before any sink was known. */
enum drop {
    DROP_NO_BLOCK,
    DROP_TOO_LONG,
    DROP_FILTER_FAULT,
    DROP_SHUTDOWN,
    DROP_COUNT,
};

struct counters {
    counter kept;
    counter filtered;
    counter late;
    counter unjudged[DROP_COUNT]; /* of the packets that reached a block */
};

enum rule_count {
    RULE_PACKETS,
    RULE_UNROUTED, /* the kernel set only bits that have no sink */
    RULE_PACKET_EVENTS,
    RULE_BUFFER_EVENTS,   /* in blocks */
    RULE_ASSERT_FAILURES, /* likewise */
    RULE_UNJUDGED,        /* met its other conditions while its kernel was set aside */
    RULE_EVENTS_SUPPRESSED,
    RULE_RECORDS,
    RULE_RECORDS_OVERFLOWED,
    RULE_FLOWS,
    RULE_FOLLOWED, /* taken only for their flow */
    RULE_FROM_HISTORY,
    RULE_SHORT_HISTORIES,
    RULE_CUT_OFF,
    RULE_WITHHELD, /* of a followed flow, but its kernel changes packets and did not send them */
    RULE_FIRST_EVENTS_SUPPRESSED,
    RULE_COUNT_KINDS,
};

struct rule_counters {
    counter counts[RULE_COUNT_KINDS];
    counter assert_line; /* of the latest failure */
    /* The datapath's own. */
    uint64_t events_booked_ns; /* for the rate limit */
    uint64_t first_events_booked_ns;
    uint64_t
        edited_in; /* the latest rule set in which a kernel that passed for selecting did more */
};
