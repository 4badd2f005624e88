/* What the supervisor does with the active worker's user buffers. Judging pauses meanwhile, so each
 * is seen and changed between two blocks. */
#include "pipeline/parts.h"

static void note_trouble(struct supervisor *supervisor)
{
    struct generation *active = supervisor->active;
    if (active->child.pid && !child_has_failed(&active->child))
        return;
    generation_fail(active, FAULT_WORKER_GONE);
    bell_ring(supervisor->forwarder->bell);
}

void custody_tell_of_reset(const struct supervisor *supervisor, const struct ruleset *ruleset)
{
    if (ruleset->buffers.count)
        events_notify(supervisor->crew.events, EVENT_BUFFERS_RESET, ruleset->number, NULL,
                      "the user buffers were lost with their worker, and start afresh");
}

/* A buffer that a reload ends is saved as at a stop, unless another is to be saved in its place. */
static int save_those_that_end(struct supervisor *supervisor, const struct buffer_set *next,
                               struct error *error)
{
    struct generation *active = supervisor->active;
    const struct buffer_set *set = &active->ruleset->buffers;
    for (unsigned i = 0; i < set->count; i++) {
        const struct user_buffer *buffer = &set->items[i];
        bool is_due = buffer->save_path && !active->fault;
        for (const struct user_buffer *other = next->items;
             is_due && other < next->items + next->count; other++)
            is_due = buffer_set_find_forerunner(set, other) != buffer &&
                     !(other->save_path && file_is_same(other->save_path, buffer->save_path));
        if (is_due &&
            (supervisor_hold(supervisor, error) || buffer_save(buffer, &active->child, error))) {
            note_trouble(supervisor);
            return -1;
        }
    }
    return 0;
}

int custody_hand_over(struct supervisor *supervisor, struct generation *next, struct error *error)
{
    const struct buffer_set *set = &next->ruleset->buffers;
    struct generation *active = supervisor->active;
    for (const struct user_buffer *buffer = set->items; buffer < set->items + set->count;
         buffer++) {
        const struct user_buffer *forerunner =
            buffer_set_find_forerunner(&active->ruleset->buffers, buffer);
        struct shared content = {0};
        if (!forerunner)
            continue;
        bool fetched = supervisor_hold(supervisor, error) == 0 &&
                       buffer_fetch(forerunner, &active->child, &content, error) == 0;
        int result = fetched ? buffer_store(buffer, &next->child, &content, error) : -1;
        shared_release(&content);
        note_trouble(supervisor);
        if (!fetched && active->fault) {
            custody_tell_of_reset(supervisor, next->ruleset);
            return buffer_set_reset(set, &next->child, error);
        }
        if (result)
            return -1;
    }
    return save_those_that_end(supervisor, set, error);
}

static int move(struct supervisor *supervisor, void *context, struct error *error)
{
    struct buffer_move *order = context;
    struct generation *active = supervisor->active;
    const struct user_buffer *buffer =
        buffer_set_find(&active->ruleset->buffers, order->rule, order->name, error);
    if (!buffer)
        return -1;
    if (buffer->size_bytes != order->size_bytes)
        return fail(error, "a reload has changed the buffer's size meanwhile");
    int result = supervisor_hold(supervisor, error) ? -1
                 : order->fetches ? buffer_fetch(buffer, &active->child, &order->content, error)
                                  : buffer_store(buffer, &active->child, &order->content, error);
    note_trouble(supervisor);
    return result;
}

int pipeline_move_buffer(struct pipeline *pipeline, struct buffer_move *order, struct error *error)
{
    return supervisor_ask(&pipeline->supervisor, move, order, error);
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

int custody_save(struct supervisor *supervisor, void *unused, struct error *error)
{
    struct generation *active = supervisor->active;
    const struct buffer_set *set = &active->ruleset->buffers;
    (void)unused;
    for (unsigned i = 0; i < set->count; i++)
        if (set->items[i].save_path && (supervisor_hold(supervisor, error) ||
                                        buffer_save(&set->items[i], &active->child, error)))
            return -1;
    return 0;
}
