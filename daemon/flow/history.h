/* Recent packets, in time order in one ring, each with a link to the one before it in its flow.
 * Places count bytes over all laps, and none is 0.
 *
 * The ring is larger than its size by what a burst can add. So a packet can reach back by exactly
 * that size, wherever bursts end. Datapath thread only, unless noted. */
#pragma once

#include "base/clock.h"
#include "base/counter.h"
#include "base/error.h"
#include "block/packet.h"

enum outcome {
    OUTCOME_OPEN,
    OUTCOME_KEPT,
    OUTCOME_DROPPED,
};

/* TCP connections on the same ports share a chain. The first three say where one gives way to the
 * next. */
enum held_role {
    HELD_OPENS = 1,       /* a SYN that may begin a new one */
    HELD_OPENS_FIRST = 2, /* and is not sent again */
    HELD_TAKES_OVER = 4,  /* of the packets before it, only those SYNs are its connection's */
    HELD_ENCRYPTED = 8,
};

/* Its edits follow it in the ring. */
struct held {
    uint64_t previous; /* or 0 */
    uint64_t time_ns;
    uint64_t clock_ns;
    uint64_t history_queues; /* a bit for each that has been given it */
    uint32_t size : 24;
    uint32_t barred : 8; /* rules with `except` that are not to get it; see flow_plan_pack_barred */
    uint32_t wire_length;
    uint32_t gap; /* since the previous one; see held_gap */
    uint16_t interface : 10;
    uint16_t copy_of : 6; /* the ports on which dedup has seen it before; see `port_sets` */
    uint8_t port : 6;
    uint8_t outcome : 2;
    uint8_t role : 4;
    uint8_t edit_count : 4;
    uint8_t data[];
};

static inline uint32_t held_bytes_for(uint32_t size)
{
    return (uint32_t)align_up(sizeof(struct held) + size, CACHE_LINE);
}

/* What a kernel that changes packets made of a held one. */
struct held_edit {
    uint64_t fingerprint; /* the kernel's; 0 if it did not send the packet */
    uint32_t size;
    bool has_bytes; /* or else only the size differs */
    uint8_t data[];
};

static inline uint32_t held_edit_bytes_for(uint32_t packet_size, bool has_bytes)
{
    return held_bytes_for(has_bytes ? packet_size : 0);
}

#define GAP_IN_SECONDS 0x80000000u

/* In microseconds, or if that does not fit, in seconds. */
static inline uint32_t held_gap(uint64_t gap_ns)
{
    return (uint32_t)(gap_ns / US < GAP_IN_SECONDS ? gap_ns / US
                                                   : gap_ns / SECOND | GAP_IN_SECONDS);
}

static inline uint64_t held_gap_ns(const struct held *held)
{
    return held->gap & GAP_IN_SECONDS ? (held->gap - GAP_IN_SECONDS) * SECOND : held->gap * US;
}

#define PARCELS 1024
#define PORT_SETS 64

struct history_ring {
    uint8_t *ring;
    size_t ring_bytes;
    size_t size_bytes;
    uint64_t head;
    uint64_t settled;   /* what lies before this has its outcome counted */
    uint64_t length_ns; /* the most that any rule wants */
    uint64_t since_ns;  /* it has nothing from before this */
    _Atomic uint32_t
        port_sets[PORT_SETS]; /* the first is empty, and others once set never change */
    uint64_t first_parcel;
    uint64_t first_unsure; /* its `sure_ns` is not known yet, nor that of later ones */
    uint64_t parcel_end;
    /* Packets leave in these groups, so that none has to be read again for that. */
    struct parcel {
        uint64_t end;
        uint64_t first_ns;
        uint64_t last_ns;
        uint64_t open;
        /* A file's clock lags, and is past the parcel only once it has had this many stamps. */
        uint64_t sure_stamps;
        uint64_t sure_ns;
    } parcels[PARCELS];

    counter reach_ns; /* these two are for any thread */
    counter used_bytes;
};

/* With `resident`, no page is left to be found later. Returns NULL on failure. */
struct history_ring *history_new(size_t size_bytes, size_t burst_bytes, bool resident,
                                 struct error *error);
void history_free(struct history_ring *history);

static inline struct held *history_at(const struct history_ring *history, uint64_t place)
{
    return (struct held *)(history->ring + place % history->ring_bytes);
}

/* The earliest place that is within reach from another. */
static inline uint64_t history_floor(const struct history_ring *history, uint64_t place)
{
    return place - MIN(place, history->size_bytes);
}

/* Moves the head past a burst's packets. */
void history_extend(struct history_ring *history, struct parcel parcel);

/* For a packet that is open and not settled. */
void history_decide(struct history_ring *history, uint64_t place, enum outcome outcome);

/* Lets go of what no later packet can reach, or with `all` of everything. Returns how many of those
 * packets were still open. */
uint64_t history_settle(struct history_ring *history, uint64_t clock_ns, uint64_t stamp_count,
                        bool all);

/* A held packet as the kernel with that fingerprint sent it. Returns false if it did not. */
bool history_find_edit(const struct history_ring *history, uint64_t place, uint64_t fingerprint,
                       struct packet *edited);
