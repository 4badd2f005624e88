/* Takes a snapshot of a pipeline's counters while it runs. */
#include <stdlib.h>

#include "datapath/undecoded.h"
#include "pipeline/parts.h"

static void count_rx_ring(const struct rx_ring *rx_ring, struct port_stats *port,
                          struct stats *stats)
{
    uint64_t no_block = counter_get(&rx_ring->no_block);
    uint64_t too_long = counter_get(&rx_ring->too_long);
    uint64_t received = counter_get(&rx_ring->accepted) + no_block + too_long;
    stats->dropped[DROP_NO_BLOCK] += no_block;
    stats->dropped[DROP_TOO_LONG] += too_long;
    stats->received += received;
    port->received += received;
    port->queues[port->queue_count++] = received;
    stats->buffer_bytes += rx_ring->settings.size_bytes;
    stats->buffer_used_bytes += rx_ring_used_bytes(rx_ring);
}

static void count_packets(const struct pipeline *pipeline, struct stats *stats)
{
    /* Outcomes first: a packet is accepted before it has one, so `in_flight` cannot go negative. */
    const struct counters *counters = &pipeline->datapath.counters;
    stats->kept = counter_get(&counters->kept);
    stats->filtered = counter_get(&counters->filtered);
    stats->late = counter_get(&counters->late);
    stats->strays_waiting = counter_get(&counters->strays_waiting);
    stats->strays_unmatched = counter_get(&counters->strays_unmatched);
    undecoded_read(counters, stats);
    stats->events_lost = events_lost(pipeline->events);
    for (int cause = 0; cause < DROP_COUNT; cause++)
        stats->dropped[cause] = counter_get(&counters->unjudged[cause]);
    struct port_stats by_index[MAX_PORTS] = {0};
    for (unsigned i = 0; i < pipeline->inputs.queue_count; i++)
        count_rx_ring(pipeline->receivers[i].rx_ring, &by_index[pipeline->receivers[i].input->port],
                      stats);
    stats->in_flight = stats->received - stats->kept - stats->filtered - stats_dropped(stats);

    for (unsigned i = 0; i < MAX_PORTS; i++) {
        struct port *port = pipeline->inputs.ports[i];
        if (!port)
            continue;
        if (*port->problem)
            stats_add_problem(stats, "port \"%s\": %s", port->settings->name, port->problem);
        struct port_stats *counted = &stats->ports[stats->port_count++];
        if (port->use.receives)
            *counted = by_index[i];
        counted->name = port->settings->name;
        counted->link_up = !port->link_was_down;
        /* Asking also brings a port's failed transmissions up to date. */
        struct source_counts counts = port->source.ops->count(&port->source);
        if (port->use.receives)
            counted->counts = counts;
        stats->missed = counted->counts.missed == COUNT_UNKNOWN || stats->missed == COUNT_UNKNOWN
                            ? COUNT_UNKNOWN
                            : stats->missed + counted->counts.missed;
    }
}

void pipeline_count_interfaces(struct pipeline *pipeline)
{
    struct interfaces *interfaces = pipeline->inputs.interfaces;
    const struct receiver *receiver = pipeline->receivers;
    uint64_t unjudged = 0;
    for (int cause = 0; cause < DROP_COUNT; cause++)
        unjudged += counter_get(&pipeline->datapath.counters.unjudged[cause]);
    if (!interfaces->live)
        unjudged += counter_get(&receiver->rx_ring->too_long);
    counter_set(&interfaces->unjudged, unjudged);

    for (unsigned i = 0; interfaces->live && i < pipeline->inputs.count; i++) {
        struct source *source = pipeline->inputs.list[i].source;
        uint64_t accepted = 0;
        uint64_t dropped = 0;
        for (unsigned queue = 0; queue < source->queue_count; queue++, receiver++) {
            accepted += counter_get(&receiver->rx_ring->accepted);
            dropped += counter_get(&receiver->rx_ring->no_block) +
                       counter_get(&receiver->rx_ring->too_long);
        }
        counter_set(&interfaces->items[i].received, accepted + dropped);
        counter_set(&interfaces->items[i].dropped, dropped);
        counter_set(&interfaces->items[i].missed, (uint64_t)source->ops->count(source).missed);
    }
}

static void count_rules(const struct standing *standing, struct stats *stats)
{
    const struct ruleset *ruleset = standing->ruleset;
    for (; stats->rule_count < ruleset->policy.rule_count; stats->rule_count++) {
        const struct route *route = &ruleset->policy.routes[stats->rule_count];
        struct rule_stats *rule = &stats->rules[stats->rule_count];
        TEXT_SET(rule->name, ruleset->policy.rule_names[stats->rule_count]);
        for (int kind = 0; kind < RULE_COUNT_KINDS; kind++)
            rule->counts[kind] = counter_get(&route->counters->counts[kind]);
        rule->assert_line = counter_get(&route->counters->assert_line);
        if (route->kernel == NO_KERNEL)
            continue;
        TEXT_SET(
            rule->kernel,
            pass_path(ruleset->program, program_kernel(ruleset->program, (unsigned)route->kernel)));
        rule->set_aside = standing->aside >> route->kernel & 1;
        if (rule->set_aside)
            stats_add_problem(stats, "rule \"%s\" is set aside: kernel %s: %s", rule->name,
                              rule->kernel, standing->aside_causes[route->kernel]);
    }
}

static void count_flows(const struct ruleset *ruleset, struct stats *stats)
{
    const struct flow_memory *memory = &ruleset->policy.memory;
    for (int kind = 0; memory->tracker && kind < FLOW_COUNT_KINDS; kind++)
        stats->flows[kind] = tracker_count(memory->tracker, kind);
    for (int kind = 0; memory->name_finder && kind < NAME_COUNT_KINDS; kind++)
        stats->names[kind] = name_finder_count(memory->name_finder, kind);
    for (int kind = 0; memory->dedup && kind < DEDUP_COUNT_KINDS; kind++)
        stats->dedup[kind] = dedup_count(memory->dedup, kind);
    if (!memory->history)
        return;
    stats->history_bytes = memory->history->size_bytes;
    stats->history_used_bytes = counter_get(&memory->history->used_bytes);
    stats->history_wanted_ns = ruleset->policy.flows.history_ns;
    stats->history_reach_ns = counter_get(&memory->history->reach_ns);
}

static void count_sinks(const struct supervisor *supervisor, struct stats *stats)
{
    const struct ruleset *ruleset = supervisor->standing.ruleset;
    for (; stats->sink_count < ruleset->policy.named_count; stats->sink_count++) {
        const struct sink_entry *entry = ruleset->entries[stats->sink_count];
        struct sink_stats *sink = &stats->sinks[stats->sink_count];
        TEXT_SET(sink->name, entry->account->name);
        sink->counts = sink_registry_count(&supervisor->sink_registry, entry->account);
        if (entry->sink->failed)
            stats_add_problem(stats, "destination \"%s\" has failed: %s", sink->name,
                              sink_error(entry->sink).text);
        char *problem = entry->writer ? writer_upload_problem(entry->writer) : NULL;
        if (problem)
            stats_add_problem(stats, "%s", problem);
        free(problem);
    }
}

/* A reload must not take a loss out of sight. */
static void count_former_sinks(const struct supervisor *supervisor, struct stats *stats)
{
    const struct ruleset *ruleset = supervisor->standing.ruleset;
    for (const struct account *account = supervisor->sink_registry.accounts;
         account && stats->sink_count < COUNT_OF(stats->sinks); account = account->next) {
        struct sink_counts counts = sink_registry_count(&supervisor->sink_registry, account);
        bool shown = sink_counts_lost(counts);
        for (unsigned i = 0; i < ruleset->policy.named_count; i++)
            shown &= ruleset->entries[i]->account != account;
        if (!shown)
            continue;
        struct sink_stats *sink = &stats->sinks[stats->sink_count++];
        TEXT_SET(sink->name, account->name);
        sink->counts = counts;
    }
}

void pipeline_stats(struct pipeline *pipeline, struct stats *stats)
{
    const struct standing *standing = &pipeline->supervisor.standing;
    memset(stats, 0, sizeof *stats);
    stats->reloads_succeeded = counter_get(&pipeline->reloads[true]);
    stats->reloads_failed = counter_get(&pipeline->reloads[false]);
    pipeline_lock(pipeline);
    stats->backend = backend_names[standing->machine.backend];
    TEXT_SET(stats->device, standing->device);
    stats->generation = standing->ruleset->policy.number;
    stats->worker = standing->worker;
    stats->standby = standing->standby;
    stats->worker_faults = standing->faults;
    if (standing->down_since_ns)
        stats_add_problem(stats, "no worker is judging: %s", standing->down_cause);
    if (*standing->no_standby)
        stats_add_problem(stats, "there is no standby worker, so a reload would fail: %s",
                          standing->no_standby);
    if (standing->lost_gpu)
        stats_add_problem(stats, "on the CPU back end, because the GPU has failed: %s",
                          standing->no_gpu);
    count_packets(pipeline, stats);
    count_rules(standing, stats);
    count_flows(standing->ruleset, stats);
    count_sinks(&pipeline->supervisor, stats);
    count_former_sinks(&pipeline->supervisor, stats);
    pipeline_list_problems(pipeline, stats);
    stats->tail_readers = tail_clients_count(&pipeline->tail_clients);
    stats->tail = tail_clients_total(&pipeline->tail_clients);
    pipeline_unlock(pipeline);
}
