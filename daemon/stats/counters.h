/* The kinds of count that gpucap keeps. Their names are in table.c. */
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
extern const char *const drop_names[DROP_COUNT];

#define UNDECODED_TYPES 64

struct counters {
    counter kept;
    counter filtered;
    counter late;
    counter strays_waiting;
    counter strays_unmatched;
    counter unjudged[DROP_COUNT]; /* of the packets that reached a block */
    /* Marks, as in block/undecoded.h, get these in turn. The last is for the rest. */
    struct undecoded_counter {
        counter mark;
        counter count;
    } undecoded[UNDECODED_TYPES];
};

#define COUNT_UNKNOWN (-1)

/* What befell packets before receive saw them. Each may be COUNT_UNKNOWN, and none falls. */
struct source_counts {
    int64_t missed;    /* sound packets that were lost */
    int64_t errors;    /* frames that the device found damaged */
    int64_t rx_nombuf; /* times that the driver found no buffer to refill a ring with */
};

/* Why a kept packet did not reach a sink. */
enum loss {
    LOSS_QUEUE_FULL,
    LOSS_DISK_FULL,
    LOSS_WRITE_ERROR,
    LOSS_TOO_LONG,
    LOSS_TOO_SHORT,
    LOSS_LINK_DOWN,
    LOSS_SHUTDOWN,
    LOSS_COUNT,
};
extern const char *const loss_names[LOSS_COUNT];

enum upload_count {
    UPLOAD_FILES,
    UPLOAD_FAILURES,
    UPLOAD_DELETED, /* files that retention took first */
    UPLOAD_BACKLOG_FILES,
    UPLOAD_BACKLOG_BYTES,
    UPLOAD_COUNT_KINDS,
};

struct sink_counts {
    uint64_t sent;
    uint64_t queued;
    uint64_t lost[LOSS_COUNT];
    uint64_t deleted_unprocessed;
    uint64_t uploads[UPLOAD_COUNT_KINDS];
};

void sink_counts_add(struct sink_counts *total, struct sink_counts more);

uint64_t sink_counts_lost(struct sink_counts counts);

enum flow_count {
    FLOWS_TRACKED,
    FLOWS_EVICTED,
    FLOWS_EVICTED_FOLLOWED,
    FLOWS_OVERFLOWED, /* there was no room for an extension */
    FLOWS_ABANDONED_GAPS,
    FLOWS_ABANDONED_FRAGMENTS,
    FLOW_COUNT_KINDS,
};

enum name_count {
    NAMES_USED_BYTES,
    NAMES_EVICTED, /* these three count senders, as far as a name may have been lost */
    NAMES_TIMED_OUT,
    NAMES_OVERFLOWED,
    NAMES_SKIPPED, /* packets */
    NAME_COUNT_KINDS,
};

enum dedup_count {
    DEDUP_DUPLICATES,
    DEDUP_EVICTED,
    DEDUP_COUNT_KINDS,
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
