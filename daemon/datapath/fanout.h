/* The packets that one thread has for the sinks, in the merge's order. Each sink's queue gets its
 * share as one batch. Masks have a bit for each of the policy's sinks, and from FANOUT_TAIL on, for
 * each tail client. */
#pragma once

#include "datapath/backpressure.h"
#include "flow/strip.h"

#define FANOUT_TAIL MAX_SINKS
#define FANOUT_SINKS (FANOUT_TAIL + MAX_TAIL_CLIENTS)
#define FANOUT_DELIVERIES 8

/* One queue's packets, from when they are staged until its turn comes. */
struct fanout_delivery {
    struct sink *sink;
    bool is_for_tail;
    unsigned ticket;
    struct sink_batch batch;

    /* For a queue that gets only some, or has them stripped. */
    struct packet chosen[SINK_BATCH_PACKETS];
    struct packet_metadata chosen_metadata[SINK_BATCH_PACKETS];
    struct strip_room strip_room;
};

struct fanout {
    const struct policy *policy;
    struct sink *const *tail_clients;

    uint32_t count;
    uint32_t whole_count; /* so many at the start are known to be no fragments */
    struct packet packets[SINK_BATCH_PACKETS];
    struct packet_metadata metadata[SINK_BATCH_PACKETS];

    /* Neighbouring packets that go the same way. */
    uint32_t group_count;
    struct fanout_group {
        uint64_t sinks;
        uint32_t end;
        uint32_t arrival; /* their receive queue, of its port */
    } groups[SINK_BATCH_PACKETS];

    uint64_t sinks; /* that have any */
    struct fanout_share {
        uint32_t count;
        uint32_t queues; /* a bit for each that has any */
        unsigned tickets[MAX_TRANSMIT_QUEUES];
    } shares[FANOUT_SINKS];

    /* For each packet, a bit for each tail client whose filter it has failed. */
    uint8_t unwanted[SINK_BATCH_PACKETS];
    uint64_t filtered_sinks; /* those whose bits hold */

    /* Rather than wait for its turn at one queue, a thread stages the next queue's packets. A small
     * share for a port may wait through the next slice too, so that a slow core does not set every
     * core's pace. */
    struct fanout_delivery deliveries[FANOUT_DELIVERIES];
    uint64_t staged;   /* a bit for each of those that is in use */
    uint64_t pressing; /* and of those, for each that may not wait so long */
};

/* The caller has put so many more packets, with their metadata, after the first `count`. */
void fanout_add(struct fanout *fanout, uint32_t added, uint64_t sinks, unsigned arrival);

/* Likewise, for packets that each go their own way. */
void fanout_add_each(struct fanout *fanout, uint32_t added, const uint64_t sinks[],
                     unsigned arrival);

/* After the last packet is added. Takes from tail clients what their filters do not want. */
void fanout_apply_filters(struct fanout *fanout, unsigned most_steps);

/* In the slice's turn. The number that a capture will give that packet if it is the next for it,
 * from 1; or 0 if reassembly may change that. It waits for earlier slices to commit theirs, so the
 * fanout has to be flushed first. */
uint64_t fanout_next_number(struct fanout *fanout, unsigned sink, const struct packet *packet);

/* In the slice's turn. Takes the packets' places in each queue's order. */
void fanout_draw_tickets(struct fanout *fanout);

/* After that, and leaves it empty but for deliveries that may wait. What finds no room is counted
 * as lost. */
void fanout_send(struct fanout *fanout, const struct backpressure *backpressure);

/* Commits the deliveries whose turn has come. Other threads may be waiting for them, so a thread
 * that waits for one calls this meanwhile. */
void fanout_deliver_ready(struct fanout *fanout, const struct backpressure *backpressure);

/* Commits them all. They must not outlast their burst. */
void fanout_flush(struct fanout *fanout, const struct backpressure *backpressure);

void fanout_clear(struct fanout *fanout);
