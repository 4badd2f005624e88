#include "pipeline/backlog.h"

#include <string.h>

#include "pipeline/parts.h"

/* No packet that is still in the rx ring, or still to come, is older. */
static uint64_t oldest_in(const struct rx_ring *rx_ring)
{
    uint64_t watermark_ns = rx_ring->ended ? UINT64_MAX : counter_get(&rx_ring->watermark_ns);
    for (;;) {
        uint64_t released = counter_get(&rx_ring->released);
        if (released == counter_get(&rx_ring->sealed))
            return watermark_ns;
        uint64_t first_ns =
            __atomic_load_n(&rx_ring_block(rx_ring, released)->first_ns, __ATOMIC_ACQUIRE);
        if (released == counter_get(&rx_ring->released))
            return MIN(first_ns, watermark_ns);
    }
}

/* The datapath releases a block before it shows what the history queues have taken from it, but in
 * the same turn. */
static uint64_t find_judged(struct pipeline *pipeline, uint64_t now_ns)
{
    struct judged_mark *mark = &pipeline->judged;
    struct datapath *datapath = &pipeline->datapath;
    if (counter_get(&datapath->turns) > mark->seen_turn || datapath->ended) {
        mark->sure_ns = mark->seen_ns;
        mark->seen_ns = now_ns;
        for (unsigned i = 0; i < pipeline->inputs.queue_count; i++) {
            uint64_t oldest_ns = oldest_in(pipeline->receivers[i].rx_ring);
            mark->seen_ns = MIN(mark->seen_ns, oldest_ns);
        }
        mark->seen_turn = counter_get(&datapath->turns);
    }
    doorbell_ring(datapath->doorbell);
    return mark->sure_ns;
}

/* The stages are looked at in the order that packets pass them, so none slips between two looks. */
struct backlog pipeline_backlog(struct pipeline *pipeline, const char *capture)
{
    uint64_t now_ns = clock_now();
    uint64_t wall_offset = clock_wall_offset();
    pipeline_lock(pipeline);
    pipeline_count_interfaces(pipeline);
    struct backlog backlog = {now_ns + wall_offset,
                              .written_to_ns = find_judged(pipeline, now_ns) + wall_offset};
    const struct sink_entry *entries = pipeline->supervisor.sink_registry.entries;
    for (const struct sink_entry *each = entries; each; each = each->next) {
        if (!each->writer || strcmp(each->account->name, capture) != 0)
            continue;
        uint64_t from_ns = counter_get(&each->sink->delayed_from_ns);
        uint64_t delay_ns = counter_get(&each->sink->delay_ns);
        backlog.delay_ns = MAX(backlog.delay_ns, delay_ns);
        if (from_ns && (!backlog.delayed_from_ns || from_ns < backlog.delayed_from_ns))
            backlog.delayed_from_ns = from_ns;
    }
    if (backlog.delayed_from_ns)
        backlog.written_to_ns = MIN(backlog.written_to_ns, backlog.delayed_from_ns);
    for (const struct sink_entry *each = entries; each; each = each->next) {
        if (!each->writer || strcmp(each->account->name, capture) != 0)
            continue;
        uint64_t oldest_ns = writer_hasten(each->writer);
        backlog.written_to_ns = MIN(backlog.written_to_ns, oldest_ns);
    }
    pipeline_unlock(pipeline);
    return backlog;
}
