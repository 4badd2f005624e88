#include "datapath/reassembly.h"

#include <pthread.h>
#include <stdlib.h>

#include "flow/reassembler.h"

struct reassembly {
    pthread_mutex_t lock; /* each of a port's queues has its own turns */
    atomic_bool is_behind;
    struct reassembler *reassembler;
};

static void reassembly_free(struct reassembly *reassembly)
{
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
static struct sink_packets batch_from(struct reassembled ready, size_t first,
                                      struct sink_packets like)
{
    like.packets = ready.packets + first;
    like.metadata = ready.metadata + first;
    like.count = (uint32_t)MIN(ready.count - first, SINK_BATCH_PACKETS);
    return like;
}

/* Returns whether the sink has taken all that is ready. */
static bool offer(struct sink *sink, struct reassembly *reassembly, struct sink_packets like)
{
    struct reassembled ready = reassembler_ready(reassembly->reassembler);
    size_t taken = 0;
    for (bool has_room = true; has_room && taken < ready.count;) {
        struct sink_packets packets = batch_from(ready, taken, like);
        uint32_t committed = sink_offer(sink, &packets);
        has_room = committed == packets.count;
        taken += committed;
    }
    reassembler_move_on(reassembly->reassembler, taken);
    counter_set(&sink->waiting_fragments, reassembler_waiting(reassembly->reassembler));
    reassembly->is_behind = taken < ready.count;
    return taken == ready.count;
}

/* What the sink does not take while the datapath may wait is lost. */
static void insist(struct sink *sink, struct reassembly *reassembly, struct sink_packets like,
                   const struct backpressure *backpressure)
{
    for (uint64_t until_ns = 0; !offer(sink, reassembly, like);) {
        struct reassembled ready = reassembler_ready(reassembly->reassembler);
        struct sink_packets packets = batch_from(ready, 0, like);
        if (!backpressure_wait(backpressure, sink, &packets, 0, &until_ns)) {
            sink_lose(sink, backpressure_loss(backpressure), ready.count);
            reassembler_move_on(reassembly->reassembler, ready.count);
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

bool reassembly_is_behind(const struct sink *sink)
{
    const struct reassembly *reassembly = sink->reassembly;
    return reassembly && reassembly->is_behind;
}

bool reassembly_commit(struct sink *sink, struct sink_batch *batch,
                       const struct backpressure *backpressure)
{
    if (!batch->is_unstaged && !reassembly_is_behind(sink))
        return sink_commit(sink, batch);
    const struct sink_packets *given = &batch->given;
    struct reassembly *reassembly = provide(sink);
    pthread_mutex_lock(&reassembly->lock);
    bool has_room = offer(sink, reassembly, *given);
    if (!has_room && sink->ops->refuse)
        sink->ops->refuse(sink, given->packets + batch->committed, given->count - batch->committed);
    if (has_room && batch->is_unstaged) {
        uint64_t now_ns = clock_now();
        /* No result of a file may depend on how fast it is read. */
        for (uint32_t i = 0; i < given->count; i++)
            counter_add(
                &sink->joined,
                reassembler_take(reassembly->reassembler, given->packets[i], given->metadata[i],
                                 backpressure->is_blocking ? given->packets[i].time_ns : now_ns));
        batch->committed = batch->filled = given->count;
        if (backpressure->is_blocking)
            insist(sink, reassembly, *given, backpressure);
        else
            offer(sink, reassembly, *given);
    }
    pthread_mutex_unlock(&reassembly->lock);
    return has_room && (batch->is_unstaged || sink_commit(sink, batch));
}

static void finish(const struct backpressure *backpressure, struct sink *sink)
{
    struct reassembly *reassembly = sink->reassembly;
    reassembler_expire(reassembly->reassembler, UINT64_MAX);
    insist(sink, reassembly, (struct sink_packets){0}, backpressure);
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
            reassembler_expire(reassembly->reassembler,
                               backpressure->is_blocking ? 0 : clock_now());
            again |= !offer(*each, reassembly, (struct sink_packets){0});
        }
    }
    return again;
}
