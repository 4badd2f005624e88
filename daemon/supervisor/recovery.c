/* What the supervisor does when a worker fails. gpucap gives up. A service has the standby judge
 * the blocks that were in flight again, with one kernel at a time, and sets aside a kernel that
 * faults again. Then the standby takes over. */
#include <signal.h>

#include "base/log.h"
#include "base/signals.h"
#include "config/run_policy.h"
#include "supervisor/supervisor.h"

#define MEMORY_NS (60 * SECOND)
#define STRIKES 3
#define FREE_SETBACKS 3
#define DELAY_LEAST_NS (100 * MS)
#define DELAY_MOST_NS (5 * SECOND)
/* A file has nobody to mend things meanwhile. */
#define FILE_SETBACKS 8
#define LIST_TIMEOUT_MOST_NS (30 * SECOND)

static void give_up(struct supervisor *supervisor)
{
    supervisor->gave_up = true;
    dispatch_abandon(&supervisor->datapath->dispatch, DROP_FILTER_FAULT);
    doorbell_ring(supervisor->datapath->doorbell);
}

static void note_down(struct supervisor *supervisor, const struct error *cause, bool is_fault)
{
    struct standing *standing = &supervisor->standing;
    pthread_mutex_lock(&supervisor->lock);
    standing->faults += is_fault;
    standing->worker = 0;
    standing->down_since_ns = standing->down_since_ns ? standing->down_since_ns : clock_now();
    TEXT_SET(standing->down_cause, cause->text);
    pthread_mutex_unlock(&supervisor->lock);
}

static void note_setback(struct supervisor *supervisor)
{
    struct recent_faults *recent_faults = &supervisor->recent_faults;
    uint64_t now_ns = clock_now();
    if (now_ns - recent_faults->latest_ns > MEMORY_NS)
        *recent_faults = (struct recent_faults){0};
    recent_faults->latest_ns = now_ns;
    recent_faults->setbacks++;
    unsigned excess = recent_faults->setbacks - MIN(recent_faults->setbacks, FREE_SETBACKS);
    supervisor->retry_ns =
        excess ? now_ns + MIN(DELAY_LEAST_NS << MIN(excess - 1, 8), DELAY_MOST_NS) : 0;
}

/* A list can be slow on some packets, but its search always ends. With no more time, the same
 * packets would stop every worker in turn. Returns whether that may be what happened. */
static bool allow_lists_more_time(struct supervisor *supervisor,
                                  const struct worker_instance *failed)
{
    struct ruleset *ruleset = failed->ruleset;
    if (failed->channel.fault != FAULT_TIMEOUT || !ruleset->lists.count ||
        worker_instance_running_kernels(failed) || ruleset->timeout_ns >= LIST_TIMEOUT_MOST_NS)
        return false;
    pthread_mutex_lock(&supervisor->lock);
    ruleset->timeout_ns *= 4;
    pthread_mutex_unlock(&supervisor->lock);
    log_warning("a list may be slow on these packets, so the timeout is %g s until the next reload",
                (double)ruleset->timeout_ns / SECOND);
    return true;
}

void recovery_acknowledge(struct supervisor *supervisor)
{
    struct worker_instance *active = supervisor->active;
    const struct program *program = worker_instance_program(active);
    struct error *fault = &supervisor->fault;
    if (supervisor->fault_is_known)
        return;
    supervisor->fault_is_known = true;
    worker_instance_explain(active, fault);
    supervisor->fault_is_a_strike = active->process.signal != SIGKILL;
    note_down(supervisor, fault, true);
    note_setback(supervisor);
    if (supervisor->standby.settings->service) {
        events_notify(supervisor->standby.events, EVENT_WORKER_FAULT,
                      active->ruleset->policy.number, NULL,
                      "%s; another worker judges the waiting packets again", fault->text);
        supervisor->fault_is_a_strike &= !allow_lists_more_time(supervisor, active);
        return;
    }
    if (active->channel.fault == FAULT_TIMEOUT && active->ruleset->lists.count)
        fail(fault, "%s; if a list is slow on these packets, --filter-timeout allows more",
             fault->text);
    for (unsigned kernel = program->shape.kernel_count; kernel--;)
        fail_within(fault, "kernel %s", pass_path(program, program_kernel(program, kernel)));
    error_report(fault);
    give_up(supervisor);
}

static void set_aside(struct supervisor *supervisor, unsigned kernel, const char *cause)
{
    const struct ruleset *ruleset = supervisor->active->ruleset;
    const struct pass *pass = program_kernel(ruleset->program, kernel);
    const struct route *route = &ruleset->policy.routes[pass->owner];
    pthread_mutex_lock(&supervisor->lock);
    supervisor->standing.aside |= UINT64_C(1) << kernel;
    TEXT_SET(supervisor->standing.aside_causes[kernel], cause);
    pthread_mutex_unlock(&supervisor->lock);
    events_notify(
        supervisor->standby.events, EVENT_RULE_SET_ASIDE, ruleset->policy.number,
        ruleset->policy.rule_names[pass->owner],
        "rule \"%s\" is set aside until the next reload, and its packets are %s: kernel %s: %s",
        ruleset->policy.rule_names[pass->owner],
        route->unjudged_sinks ? "recorded unjudged" : "dropped", pass_path(ruleset->program, pass),
        cause);
    /* An explained fault says nothing about the next one. */
    supervisor->fault_is_a_strike = false;
    supervisor->recent_faults = (struct recent_faults){0};
    supervisor->retry_ns = 0;
}

/* For a fault that a replay did not bring back. Returns whether the worker in hand will still do.
 */
static bool count_strike(struct supervisor *supervisor)
{
    struct recent_faults *recent_faults = &supervisor->recent_faults;
    const struct worker_instance *failed = supervisor->active;
    if (!supervisor->fault_is_a_strike)
        return true;
    supervisor->fault_is_a_strike = false;
    recent_faults->suspects = worker_instance_running_kernels(failed) &
                              (recent_faults->strikes ? recent_faults->suspects : UINT64_MAX);
    if (++recent_faults->strikes < STRIKES)
        return true;
    recent_faults->strikes = 0;
    uint64_t kernels = recent_faults->suspects;
    if (!kernels &&
        standby_leave_gpu(&supervisor->standby, failed->ruleset, supervisor->fault.text))
        return false;
    /* A kernel may have damaged the worker long before it fell. */
    kernels = kernels ? kernels : program_kernels(worker_instance_program(failed));
    for (kernels &= ~supervisor->standing.aside; kernels;)
        set_aside(supervisor, take_lowest_bit(&kernels), supervisor->fault.text);
    return true;
}

/* Returns whether it is worth trying again at once. */
static bool try_to_recover(struct supervisor *supervisor)
{
    const struct worker_instance *failed = supervisor->active;
    struct error error;
    struct worker_instance *next =
        standby_provide(&supervisor->standby, failed->ruleset, true, NULL, &error);
    int outcome = DRY_RUN_FAILED;
    if (next) {
        next->channel.aside = supervisor->standing.aside;
        outcome = dry_run(next, failed->channel.suspects, failed->channel.suspect_count, &error);
    }
    if (outcome == DRY_RUN_PASSED && count_strike(supervisor)) {
        next->channel.aside = supervisor->standing.aside;
        buffer_transfer_tell_of_reset(supervisor, next->ruleset);
        supervisor_swap(supervisor, next, &error);
        return false;
    }
    if (outcome >= 0) {
        note_down(supervisor, &error, true);
        set_aside(supervisor, (unsigned)outcome, error.text);
    } else if (outcome == DRY_RUN_FAILED && !signals_check_patience(&error)) {
        events_notify(supervisor->standby.events, EVENT_WORKER_FAULT,
                      failed->ruleset->policy.number, NULL, "no worker could take over: %s",
                      error.text);
        note_down(supervisor, &error, next != NULL);
        note_setback(supervisor);
        /* Expressions alone cannot fault, unless the device is broken. */
        if (next && !allow_lists_more_time(supervisor, next) && next->process.signal != SIGKILL)
            standby_leave_gpu(&supervisor->standby, failed->ruleset, error.text);
    }
    if (next)
        worker_instance_free(next);
    return outcome != DRY_RUN_FAILED;
}

void recovery_step(struct supervisor *supervisor)
{
    recovery_acknowledge(supervisor);
    if (run_policy_of(supervisor->standby.settings).fails_on_faults &&
        supervisor->recent_faults.setbacks > FILE_SETBACKS)
        give_up(supervisor);
    while (supervisor->datapath->dispatch.abandoned == NOT_ABANDONED &&
           !supervisor->datapath->ended && clock_now() >= supervisor->retry_ns &&
           try_to_recover(supervisor))
        continue;
}
