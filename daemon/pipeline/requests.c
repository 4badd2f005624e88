/* What an operator may ask of a running pipeline's captures, flows and user buffers. */
#include <stdlib.h>
#include <string.h>

#include "pipeline/parts.h"

/* The first capture of that name, or of any, from `*at` on. */
static struct sink_entry *next_capture(struct pipeline *pipeline, const char *name, size_t *at)
{
    const struct ruleset *ruleset = pipeline->supervisor.standing.ruleset;
    while (*at < ruleset->policy.sink_count) {
        struct sink_entry *entry = ruleset->entries[(*at)++];
        if (entry->writer && (!name || strcmp(entry->account->name, name) == 0))
            return entry;
    }
    return NULL;
}

static int fail_unknown(struct pipeline *pipeline, const char *name, struct error *error)
{
    struct paths known = {0};
    struct sink_entry *each;
    for (each = pipeline->supervisor.sink_registry.entries; each; each = each->next)
        if (each->server && strcmp(each->account->name, name) == 0)
            return capture_fail_fileless(name, error);
    for (size_t at = 0; (each = next_capture(pipeline, NULL, &at));)
        paths_append(&known, each->account->name);
    capture_fail_unknown(name, &known, error);
    paths_clear(&known);
    return -1;
}

int pipeline_find_capture(struct pipeline *pipeline, const char *name,
                          struct capture_settings *capture, struct error *error)
{
    int result = -1;
    struct sink_entry *each;
    pipeline_lock(pipeline);
    for (size_t at = 0; (each = next_capture(pipeline, name, &at));) {
        *capture = capture_copy(writer_settings(each->writer));
        result = 0;
    }
    if (result)
        fail_unknown(pipeline, name, error);
    pipeline_unlock(pipeline);
    return result;
}

int pipeline_rotate(struct pipeline *pipeline, const char *name, struct error *error)
{
    unsigned found = 0;
    unsigned rotated = 0;
    struct sink_entry *each;
    pipeline_lock(pipeline);
    pipeline_count_interfaces(pipeline);
    for (size_t at = 0; (each = next_capture(pipeline, name, &at));) {
        writer_rotate(each->writer);
        found++;
        rotated += writer_has_files(each->writer);
    }
    if (name && !found)
        fail_unknown(pipeline, name, error);
    else if (!rotated)
        fail_usage(error, "there is nothing to rotate: only ordinary files can be");
    pipeline_unlock(pipeline);
    return rotated ? 0 : -1;
}

int pipeline_await_rotation(struct pipeline *pipeline, const char *name, struct paths *opened,
                            struct error *error)
{
    int result = 1;
    struct sink_entry *each;
    pipeline_lock(pipeline);
    for (size_t at = 0; (each = next_capture(pipeline, name, &at));)
        result &= !writer_is_rotating(each->writer);
    for (size_t at = 0; (each = next_capture(pipeline, name, &at));) {
        if (!result || !writer_has_files(each->writer))
            continue;
        if (!writer_list_files(each->writer, opened)) {
            *error = sink_error(each->sink);
            result = -1;
        }
    }
    pipeline_unlock(pipeline);
    return result;
}

bool pipeline_find_file(struct pipeline *pipeline, struct event_filing filing, char **capture,
                        char **path)
{
    pipeline_lock(pipeline);
    struct sink_entry *entry = pipeline->supervisor.sink_registry.entries;
    while (entry && entry->sink->serial != filing.sink)
        entry = entry->next;
    *capture = entry && entry->writer && writer_has_files(entry->writer)
                   ? text_copy(entry->account->name)
                   : NULL;
    *path = NULL;
    bool is_known =
        !entry || !entry->writer || writer_find_file(entry->writer, filing.packet, path);
    if (entry && sink_counts_lost(sink_count(entry->sink)) != filing.lost) {
        free(*path);
        *path = NULL;
        is_known = true;
    }
    pipeline_unlock(pipeline);
    return is_known;
}

int pipeline_check_tail_client(struct pipeline *pipeline, struct error *error)
{
    if (tail_clients_count(&pipeline->tail_clients) == MAX_TAIL_CLIENTS)
        return fail(error, "there are %d live readers already, which is the limit",
                    MAX_TAIL_CLIENTS);
    return pipeline->datapath.ended ? fail(error, "gpucapd is stopping") : 0;
}

int pipeline_tail_client(struct pipeline *pipeline, int fd, const struct packet_filter *filter,
                         struct error *error)
{
    pipeline_lock(pipeline);
    int result =
        tail_clients_add(&pipeline->tail_clients, fd, filter, pipeline->inputs.interfaces, error);
    pipeline_unlock(pipeline);
    return result;
}

static int check_follower(const struct policy *policy, const char *name, struct error *error)
{
    const struct flow_plan *plan = &policy->flows;
    unsigned rule = 0;
    while (rule < policy->rule_count && strcmp(policy->rule_names[rule], name) != 0)
        rule++;
    if (rule == policy->rule_count)
        return fail_usage(error, "there is no rule \"%s\"", name);
    if (!((plan->following & ~plan->shadowing) >> rule & 1))
        return fail_usage(error, "rule \"%s\" follows no flows: it needs flow = true", name);
    if (plan->has_scopes && !(plan->replaying >> rule & 1))
        return fail_usage(error,
                          "with flow_key, rule \"%s\" needs a history, since only that shows "
                          "a flow's VLANs and tunnels",
                          name);
    return 0;
}

int pipeline_follow(struct pipeline *pipeline, const char *rule, const struct flow_name *flow,
                    struct error *error)
{
    struct datapath *datapath = &pipeline->datapath;
    pipeline_lock(pipeline);
    int result = check_follower(&pipeline->supervisor.standing.ruleset->policy, rule, error);
    pipeline_unlock(pipeline);
    if (result || !flow)
        return result;
    if (pipeline->stopping)
        return fail(error, "gpucapd is stopping");
    if (!follow_ask(&datapath->follow_queue, rule, flow))
        return 1;
    doorbell_ring(datapath->doorbell);
    return 0;
}

int pipeline_move_buffer(struct pipeline *pipeline, struct buffer_move *order, struct error *error)
{
    return supervisor_ask(&pipeline->supervisor, buffer_transfer_move, order, error);
}

int pipeline_measure_buffer(struct pipeline *pipeline, struct buffer_move *order,
                            struct error *error)
{
    pipeline_lock(pipeline);
    const struct user_buffer *buffer = buffer_set_find(
        &pipeline->supervisor.standing.ruleset->buffers, order->rule, order->name, error);
    order->size_bytes = buffer ? buffer->size_bytes : 0;
    pipeline_unlock(pipeline);
    return order->size_bytes ? 0 : -1;
}
