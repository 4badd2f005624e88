/* Where kept packets go: a capture file, a DPDK port or a kernel interface. A sink copies
 * what it is given into a bounded buffer of its own, so a slow one holds up no block. */
#pragma once

#include "base/counter.h"
#include "base/error.h"
#include "block/packet.h"
#include "stats/counters.h"

struct sink {
    const struct sink_ops *ops;
    const char *place;       /* its path or device, for messages */
    unsigned queue_count;    /* only with staging */
    counter addressed;       /* raised by the datapath before it offers them */
    counter delay_ns;        /* for which the datapath holds packets back */
    counter delayed_from_ns; /* the time, since 1970, of the oldest that it holds back; or 0 */
    counter sent CACHE_ALIGNED;
    counter lost[LOSS_COUNT];
    counter deleted_unprocessed; /* files that retention took before post_rotate had them */
    atomic_bool failed;
    counter failures;   /* it may recover, and fail again */
    struct error error; /* the latest; see sink_error */
};

/* The queue on which a packet from that receive queue leaves. */
static inline unsigned sink_queue(const struct sink *sink, unsigned arrival)
{
    return sink->queue_count > 1 ? arrival % sink->queue_count : 0;
}

struct sink_ops {
    /* Datapath. Never waits: returns how many of the leading packets it has queued or counted as
     * lost. It has no room for the next one. */
    size_t (*offer)(struct sink *sink, const struct packet *packets,
                    const struct packet_metadata *metadata, size_t count);
    /* Datapath. Moves queued packets along, and with `now` holds none back to make a larger write.
     * Returns whether it depends on being called again soon. */
    bool (*push)(struct sink *sink, bool now);
    /* Main thread, once the datapath has ended. Sends nothing more. */
    void (*finish)(struct sink *sink);
    const struct staging_ops *staging; /* or NULL */
};

#define STAGED_MOST 512

/* Splits `offer` in two, so that several threads can share the work. */
struct staging_ops {
    /* Any thread. Copies up to STAGED_MOST packets into frames, or returns false and copies none.
     */
    bool (*stage)(struct sink *sink, const struct packet *packets, size_t count, void *frames[]);
    /* Any thread. */
    void (*discard)(void *frames[], size_t count);
    /* In the datapath's stead, one thread at a time for each queue. With `may_wait` it waits for
     * room, for about as long as one thread would have taken to copy them. The rest are lost. */
    void (*send)(struct sink *sink, unsigned queue, void *frames[], size_t count, bool may_wait);
};

/* Any thread. */
void sink_lose(struct sink *sink, enum loss cause, uint64_t count);
struct sink_counts sink_count(const struct sink *sink);

/* Any thread. Both do nothing while it has failed already. The second is for a mishap that leaves
 * it working. */
void sink_fail(struct sink *sink, const struct error *error);
void sink_complain(struct sink *sink, const struct error *error);

/* Any thread. */
struct error sink_error(const struct sink *sink);
