/* Where kept packets go: a capture, a DPDK port, a kernel interface or a tail client. A sink copies
 * what it is given into a bounded buffer of its own, so a slow one holds up no block.
 *
 * Several threads give it batches side by side, and only the commit is in order:
 *
 *     stage    whatever needs no order, such as measuring the packets or copying them to mbufs
 *     commit   gives the packets their places in the sink's queue
 *     fill     whatever needed only those places, such as encoding the packets there
 */
#pragma once

#include "base/counter.h"
#include "base/error.h"
#include "block/packet.h"
#include "config/settings.h"
#include "stats/counters.h"

#define SINK_BATCH_PACKETS 512
#define MAX_TAIL_CLIENTS 8

struct history_queue;
struct packet_filter;
struct reassembly;

/* Packets for one of a sink's queues, in order. */
struct sink_batch {
    struct sink_packets {
        const struct packet *packets;
        const struct packet_metadata *metadata;
        uint32_t count;
        unsigned queue;
        const char *const *names; /* of the rules */
        uint64_t named;           /* only these of a packet's rules go into its comment */
        uint64_t lost_before;     /* the first packet, by an earlier writer */
    } given;
    uint32_t committed; /* so many are queued, or counted as lost */
    uint32_t staged;    /* so many have been copied, and their bytes are not read again */
    bool is_unstaged;   /* the sink's own steps never see it */

    /* The sink's own. The numbers start as 0. */
    uint32_t filled;
    unsigned stripe;
    uint64_t place;
    union {
        void *frames[SINK_BATCH_PACKETS];
        uint32_t ends[SINK_BATCH_PACKETS]; /* the bytes that each and all before it take */
    };
};

/* The datapath's. Batches draw tickets in the merge's order, and are committed in that order. */
struct sink_queue {
    unsigned next_ticket CACHE_ALIGNED;
    atomic_uint serving CACHE_ALIGNED; /* its release passes on the right to commit */
    uint64_t stalled_ns;               /* since when it has taken nothing, or 0 */
};

struct sink {
    const struct sink_ops *ops;
    const char *place; /* its path or device, for messages */
    unsigned queue_count;
    atomic_bool is_down; /* it would lose what it is given, so a group passes it over */
    bool strips;         /* it is to be given only innermost frames */
    const struct packet_filter *filter; /* a tail client may have one */

    /* Only for a capture. */
    uint64_t serial;     /* from 1 */
    const void *lineage; /* the same for all that have had its name */
    uint32_t link_type;
    bool takes_any_link;
    bool has_comments;

    /* The datapath writes these. */
    struct history_queue *history_queue; /* or NULL */
    counter delay_ns;                    /* for which that holds packets back */
    counter delayed_from_ns; /* the time, since 1970, of the oldest that it holds back; or 0 */
    uint64_t left_at;        /* the history's head when it last ceased to have that queue */
    uint64_t addressed_when_left;
    _Atomic(struct reassembly *) reassembly; /* or NULL */
    counter addressed CACHE_ALIGNED;         /* raised before they are committed */
    struct sink_queue queues[MAX_TRANSMIT_QUEUES];
    counter taken;             /* by a capture's commits; events know a packet by this number */
    counter joined;            /* fragments that went into another's frame, and count as sent */
    counter waiting_fragments; /* in the reassembly, for the rest of their datagrams */

    counter sent CACHE_ALIGNED;
    counter lost[LOSS_COUNT];
    counter deleted_unprocessed; /* files that retention took before post_rotate had them */
    counter uploads[UPLOAD_COUNT_KINDS];
    atomic_bool failed;
    counter failures;   /* it may recover, and fail again */
    struct error error; /* the latest; see sink_error */
};

/* None of these but `finish` waits for a device. */
struct sink_ops {
    /* Any thread. */
    void (*stage)(struct sink *sink, struct sink_batch *batch);
    /* One thread at a time for each queue. Raises `committed` as far as there is room. */
    void (*commit)(struct sink *sink, struct sink_batch *batch);
    /* Any thread, after each commit, while other batches may be committed. It may wait for the
     * fills of earlier commits. May be NULL. */
    void (*fill)(struct sink *sink, struct sink_batch *batch);
    /* Any thread, once the rest is given up. Frees what was staged for it. May be NULL. */
    void (*discard)(struct sink_batch *batch);
    /* While no batch is being committed or filled. Moves queued packets along, and with `now` holds
     * none back to make a larger write. Returns whether it depends on being called again soon. */
    bool (*push)(struct sink *sink, bool now);
    /* Main thread, once the datapath has ended. Sends nothing more. */
    void (*finish)(struct sink *sink);
    /* In place of a commit, for packets that must not pass earlier ones for which there is no room.
     * They may be lost next. May be NULL. */
    void (*refuse)(struct sink *sink, const struct packet packets[], uint32_t count);
};

/* The queue on which a packet from that receive queue leaves. */
static inline unsigned sink_queue_for(const struct sink *sink, unsigned arrival)
{
    /* History leaves on the first, and its flow must not overtake it. */
    return sink->queue_count > 1 && !sink->history_queue ? arrival % sink->queue_count : 0;
}

/* The steps above, for from 1 to SINK_BATCH_PACKETS packets, which must last until the end.
 * sink_commit returns whether all are committed. */
void sink_stage(struct sink *sink, struct sink_batch *batch, const struct sink_packets *packets);
bool sink_commit(struct sink *sink, struct sink_batch *batch);
void sink_fill(struct sink *sink, struct sink_batch *batch);
void sink_discard(const struct sink *sink, struct sink_batch *batch);

/* All the steps, for a thread that has the queue to itself. Returns how many were committed. */
uint32_t sink_offer(struct sink *sink, const struct sink_packets *packets);

/* Any thread. */
void sink_lose(struct sink *sink, enum loss cause, uint64_t count);
struct sink_counts sink_count(const struct sink *sink);

/* Any thread. Both do nothing while it has failed already. The second is for a mishap that leaves
 * it working. */
void sink_fail(struct sink *sink, const struct error *error);
void sink_complain(struct sink *sink, const struct error *error);

/* Any thread. */
struct error sink_error(const struct sink *sink);
