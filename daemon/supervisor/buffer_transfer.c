/* What the supervisor does with the active worker's user buffers. Judging pauses meanwhile, so each
 * is seen and changed between two blocks. */
#include <string.h>

#include "base/log.h"
#include "config/run_policy.h"
#include "ruleset/buffer_save.h"
#include "supervisor/supervisor.h"

static void note_trouble(struct supervisor *supervisor)
{
    struct worker_instance *active = supervisor->active;
    if (active->process.pid && !worker_process_has_failed(&active->process))
        return;
    worker_channel_fail(&active->channel, FAULT_WORKER_GONE);
    doorbell_ring(supervisor->datapath->doorbell);
}

void buffer_transfer_tell_of_reset(const struct supervisor *supervisor, struct ruleset *ruleset)
{
    for (unsigned i = 0; i < ruleset->buffers.count; i++)
        ruleset->buffers.items[i].was_reset = true;
    if (ruleset->buffers.count)
        events_notify(supervisor->standby.events, EVENT_BUFFERS_RESET, ruleset->policy.number, NULL,
                      "the user buffers were lost with their worker, and each is as it was last "
                      "loaded, written or cleared");
}

/* Returns 1 if its worker has failed, and there is nothing to save in its place. */
static int save(struct supervisor *supervisor, struct user_buffer *buffer, struct error *error)
{
    struct worker_instance *active = supervisor->active;
    struct shared content = {0};
    if (supervisor_hold(supervisor, error) == 0 &&
        buffer_fetch(buffer, &active->process, &content, error) == 0)
        return buffer_save(buffer, &content, error);
    shared_release(&content);
    note_trouble(supervisor);
    if (!active->channel.fault)
        return fail_within(error, "cannot save buffer \"%s\"", buffer->name);
    if (!buffer->given || !buffer->given->is_written) {
        fail(error, "buffer \"%s\" was lost with its worker, so %s stays as it was", buffer->name,
             buffer->save_path);
        return 1;
    }
    if (shared_create(&content, "user buffer", buffer->size_bytes, SHARED_WRITABLE, error))
        return -1;
    if (buffer->given->bytes.data)
        memcpy(content.data, buffer->given->bytes.data, buffer->size_bytes);
    buffer->was_reset = true;
    return buffer_save(buffer, &content, error);
}

/* A buffer that a reload ends is saved as at a stop, unless another is to be saved in its place. */
static int save_those_that_end(struct supervisor *supervisor, const struct buffer_set *next,
                               struct error *error)
{
    const struct buffer_set *set = &supervisor->active->ruleset->buffers;
    for (struct user_buffer *buffer = set->items; buffer < set->items + set->count; buffer++) {
        bool is_due = buffer->save_path;
        for (const struct user_buffer *other = next->items;
             is_due && other < next->items + next->count; other++)
            is_due = buffer_set_find_forerunner(set, other) != buffer &&
                     !(other->save_path && file_is_same(other->save_path, buffer->save_path));
        int result = is_due ? save(supervisor, buffer, error) : 0;
        if (result < 0)
            return -1;
        /* The reload may be what mends the fault. */
        if (result)
            log_warning("%s", error->text);
    }
    return 0;
}

int buffer_transfer_hand_over(struct supervisor *supervisor, struct worker_instance *next,
                              struct error *error)
{
    const struct buffer_set *set = &next->ruleset->buffers;
    struct worker_instance *active = supervisor->active;
    bool are_lost = false;
    for (struct user_buffer *buffer = set->items; buffer < set->items + set->count; buffer++) {
        const struct user_buffer *forerunner =
            buffer_set_find_forerunner(&active->ruleset->buffers, buffer);
        struct shared content = {0};
        if (!forerunner)
            continue;
        /* A rule set that extends another has the very same buffers. */
        if (forerunner != buffer)
            buffer_inherit(buffer, forerunner);
        bool fetched = supervisor_hold(supervisor, error) == 0 &&
                       buffer_fetch(forerunner, &active->process, &content, error) == 0;
        int result = fetched ? buffer_store(buffer, &next->process, &content, error) : -1;
        shared_release(&content);
        note_trouble(supervisor);
        if (!fetched && active->channel.fault)
            are_lost = true;
        else if (result)
            return -1;
    }
    if (save_those_that_end(supervisor, set, error))
        return -1;
    if (!are_lost)
        return 0;
    buffer_transfer_tell_of_reset(supervisor, next->ruleset);
    return buffer_set_reset(set, &next->process, error);
}

int buffer_transfer_move(struct supervisor *supervisor, void *context, struct error *error)
{
    struct buffer_move *order = context;
    struct worker_instance *active = supervisor->active;
    struct user_buffer *buffer =
        buffer_set_find(&active->ruleset->buffers, order->rule, order->name, error);
    if (!buffer)
        return -1;
    if (buffer->size_bytes != order->size_bytes)
        return fail(error, "a reload has changed the buffer's size meanwhile");
    int result = supervisor_hold(supervisor, error) ? -1
                 : order->fetches ? buffer_fetch(buffer, &active->process, &order->content, error)
                                  : buffer_store(buffer, &active->process, &order->content, error);
    if (result == 0 && !order->fetches)
        buffer_remember(buffer, &order->content);
    note_trouble(supervisor);
    return result;
}

int buffer_transfer_save(struct supervisor *supervisor, void *unused, struct error *error)
{
    const struct buffer_set *set = &supervisor->active->ruleset->buffers;
    bool failed = false;
    (void)unused;
    for (struct user_buffer *buffer = set->items; buffer < set->items + set->count; buffer++) {
        struct error own;
        if (!buffer->save_path)
            continue;
        int result = save(supervisor, buffer, &own);
        /* A file can be read again, so a result that covers only part of it is a failure. */
        if (result == 0 && buffer->was_reset &&
            run_policy_of(supervisor->standby.settings).fails_on_faults)
            result = fail(&own, "%s does not cover all of the input", buffer->save_path);
        if (result && failed)
            error_report(error);
        if (result)
            *error = own;
        failed |= result != 0;
    }
    return failed ? -1 : 0;
}
