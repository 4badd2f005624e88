#include "datapath/reassembly.h"

#include <pthread.h>
#include <stdlib.h>

#include "flow/reassembler.h"

struct reassembly {
    /* Each of a port's queues has its own turns, and a datagram's fragments may come on several. */
    pthread_mutex_t lock;
    struct reassembler *reassembler;
    struct ready_frames ready[MAX_TRANSMIT_QUEUES]; /* each is used in its queue's turns */
};

static void reassembly_free(struct reassembly *reassembly)
{
    for (size_t i = 0; i < COUNT_OF(reassembly->ready); i++)
        ready_frames_clear(&reassembly->ready[i]);
    reassembler_free(reassembly->reassembler);
    pthread_mutex_destroy(&reassembly->lock);
    free(reassembly);
}

static struct reassembly *provide(struct sink *sink)
{
    if (!sink->reassembly) {
        struct reassembly *fresh = allocate(sizeof *fresh);
        struct reassembly *none = NULL;
        pthread_mutex_init(&fresh->lock, NULL);
        fresh->reassembler = reassembler_new();
        if (!atomic_compare_exchange_strong(&sink->reassembly, &none, fresh))
            reassembly_free(fresh);
    }
    return sink->reassembly;
}

/* The first batch of what is ready from `first` on, with the queue and the names of `like`. */
static struct sink_packets batch_from(const struct ready_frames *ready, size_t first,
                                      struct sink_packets like)
{
    like.packets = ready->packets + first;
    like.metadata = ready->metadata + first;
    like.count = (uint32_t)MIN(ready->count - first, SINK_BATCH_PACKETS);
    return like;
}

/* Returns whether the queue has taken all that is ready for it. */
static bool offer(struct sink *sink, struct sink_packets like)
{
    struct ready_frames *ready = &sink->reassembly->ready[like.queue];
    size_t taken = 0;
    for (bool has_room = true; has_room && taken < ready->count;) {
        struct sink_packets packets = batch_from(ready, taken, like);
        uint32_t committed = sink_offer(sink, &packets);
        has_room = committed == packets.count;
        taken += committed;
    }
    ready_frames_move_on(ready, taken);
    return !ready->count;
}

/* What the queue does not take while the datapath may wait is lost. */
static void insist(struct sink *sink, struct sink_packets like,
                   const struct backpressure *backpressure)
{
    struct ready_frames *ready = &sink->reassembly->ready[like.queue];
    for (uint64_t until_ns = 0; !offer(sink, like);) {
        struct sink_packets packets = batch_from(ready, 0, like);
        if (!backpressure_wait(backpressure, sink, &packets, 0, &until_ns)) {
            sink_lose(sink, backpressure_loss(backpressure), ready->count);
            ready_frames_move_on(ready, ready->count);
        }
    }
}

void reassembly_stage(struct sink *sink, struct sink_batch *batch,
                      const struct sink_packets *packets, bool has_fragments)
{
    if (!has_fragments) {
        sink_stage(sink, batch, packets);
        return;
    }
    batch->given = *packets;
    batch->committed = batch->staged = batch->filled = 0;
    batch->is_unstaged = true;
}

bool reassembly_is_behind(const struct sink *sink, unsigned queue)
{
    const struct reassembly *reassembly = sink->reassembly;
    return reassembly && reassembly->ready[queue].count;
}

static void take(struct sink *sink, const struct sink_packets *given, bool is_from_file)
{
    struct reassembly *reassembly = provide(sink);
    uint64_t now_ns = clock_now();
    pthread_mutex_lock(&reassembly->lock);
    /* No result of a file may depend on how fast it is read. */
    for (uint32_t i = 0; i < given->count; i++)
        counter_add(&sink->joined,
                    reassembler_take(reassembly->reassembler, given->packets[i], given->metadata[i],
                                     is_from_file ? given->packets[i].time_ns : now_ns,
                                     &reassembly->ready[given->queue]));
    counter_set(&sink->waiting_fragments, reassembler_waiting(reassembly->reassembler));
    pthread_mutex_unlock(&reassembly->lock);
}

bool reassembly_commit(struct sink *sink, struct sink_batch *batch,
                       const struct backpressure *backpressure)
{
    const struct sink_packets *given = &batch->given;
    if (reassembly_is_behind(sink, given->queue) && !offer(sink, *given)) {
        if (sink->ops->refuse)
            sink->ops->refuse(sink, given->packets + batch->committed,
                              given->count - batch->committed);
        return false;
    }
    if (!batch->is_unstaged)
        return sink_commit(sink, batch);
    take(sink, given, backpressure->is_blocking);
    batch->committed = batch->filled = given->count;
    if (backpressure->is_blocking)
        insist(sink, *given, backpressure);
    else
        offer(sink, *given);
    return true;
}

static void expire(struct sink *sink, uint64_t clock_ns)
{
    struct reassembly *reassembly = sink->reassembly;
    reassembler_expire(reassembly->reassembler, clock_ns, reassembly->ready);
    counter_set(&sink->waiting_fragments, reassembler_waiting(reassembly->reassembler));
}

static void finish(const struct backpressure *backpressure, struct sink *sink)
{
    struct reassembly *reassembly = sink->reassembly;
    expire(sink, UINT64_MAX);
    for (unsigned queue = 0; queue < COUNT_OF(reassembly->ready); queue++)
        insist(sink, (struct sink_packets){.queue = queue}, backpressure);
    sink->reassembly = NULL;
    reassembly_free(reassembly);
}

bool reassembly_tend(const struct backpressure *backpressure, const struct policy *newest)
{
    bool again = false;
    FOR_EACH_SINK (backpressure) {
        struct reassembly *reassembly = (*each)->reassembly;
        if (reassembly && (!newest || !policy_has_sink(newest, *each))) {
            finish(backpressure, *each);
        } else if (reassembly) {
            expire(*each, backpressure->is_blocking ? 0 : clock_now());
            for (unsigned queue = 0; queue < COUNT_OF(reassembly->ready); queue++)
                again |= !offer(*each, (struct sink_packets){.queue = queue});
        }
    }
    return again;
}
