#include "supervisor/supervisor.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/signals.h"
#include "config/run_policy.h"

#define LOOK_MS 50

static void publish_workers(struct supervisor *supervisor)
{
    const struct worker_instance *active = supervisor->active;
    struct standing *standing = &supervisor->standing;
    pthread_mutex_lock(&supervisor->lock);
    standing->ruleset = active->ruleset;
    standing->machine = active->ruleset->build.machine;
    standing->worker = active->process.pid;
    standing->standby = supervisor->standby.process.pid;
    standing->lost_gpu = supervisor->standby.lost_gpu;
    TEXT_SET(standing->device, active->capacity.device);
    TEXT_SET(standing->no_standby, standing->standby ? "" : supervisor->standby.no_standby);
    TEXT_SET(standing->no_gpu, supervisor->standby.no_gpu);
    pthread_mutex_unlock(&supervisor->lock);
}

/* A kernel that fails on ordinary packets is refused like one that does not compile. */
static int try_on_sample(struct supervisor *supervisor, struct worker_instance *instance,
                         struct error *error)
{
    int outcome = dry_run(instance, supervisor->sample.batches, supervisor->sample.count, error);
    if (outcome < 0)
        return outcome == DRY_RUN_PASSED ? 0 : -1;
    const struct program *program = worker_instance_program(instance);
    const struct pass *pass = program_kernel(program, (unsigned)outcome);
    fail_usage(error, "the kernel %s failed on a sample block: %s", pass_path(program, pass),
               error->text);
    return fail_from(error, pass_origin(program, pass));
}

int supervisor_open(struct supervisor *supervisor, struct ruleset *ruleset, struct paths *includes,
                    struct error *error)
{
    standby_init(&supervisor->standby);
    supervisor->active = standby_provide(&supervisor->standby, ruleset, true, includes, error);
    if (!supervisor->active) {
        ruleset_release(ruleset);
        return -1;
    }
    publish_workers(supervisor);
    return supervisor->standby.settings->service
               ? try_on_sample(supervisor, supervisor->active, error)
               : 0;
}

/* Also notices the death of the active worker, which the datapath cannot see. */
static void wait_for_news(struct supervisor *supervisor, bool watch_standby)
{
    struct worker_instance *active = supervisor->active;
    const struct worker_process *standby = &supervisor->standby.process;
    struct pollfd events[] = {
        {.fd = supervisor->wake_fd, .events = POLLIN},
        {.fd = active->process.pid && !active->channel.fault ? active->process.socket : -1,
         .events = POLLIN},
        {.fd = watch_standby && standby->pid ? standby->socket : -1, .events = POLLIN},
    };
    poll(events, COUNT_OF(events), LOOK_MS);
    eventfd_read(supervisor->wake_fd, &(eventfd_t){0});
    if (events[1].revents) {
        worker_channel_fail(&active->channel, FAULT_WORKER_GONE);
        doorbell_ring(supervisor->datapath->doorbell);
    }
}

static void discard(struct supervisor *supervisor, struct worker_instance *instance)
{
    struct ruleset *ruleset = instance->ruleset;
    worker_instance_free(instance);
    pthread_mutex_lock(&supervisor->lock);
    ruleset_release(ruleset);
    pthread_mutex_unlock(&supervisor->lock);
}

int supervisor_swap(struct supervisor *supervisor, struct worker_instance *next,
                    struct error *error)
{
    struct datapath *datapath = supervisor->datapath;
    struct dispatch *dispatch = &datapath->dispatch;
    dispatch->offered = &next->channel;
    doorbell_ring(datapath->doorbell);
    while (dispatch->offered) {
        bool over = datapath->ended || dispatch->abandoned != NOT_ABANDONED;
        if (over && atomic_exchange(&dispatch->offered, NULL)) {
            worker_instance_free(next);
            return fail(error, "the run is ending");
        }
        wait_for_news(supervisor, false);
    }

    struct worker_instance *previous = supervisor->active;
    if (previous->channel.fault)
        recovery_acknowledge(supervisor);
    previous->next_retiring = supervisor->retiring;
    supervisor->retiring = previous;
    supervisor->active = next;
    supervisor->fault_is_known = false;
    pthread_mutex_lock(&supervisor->lock);
    next->ruleset->users++;
    supervisor->standing.ruleset = next->ruleset;
    supervisor->standing.aside = next->channel.aside;
    supervisor->standing.down_since_ns = 0;
    pthread_mutex_unlock(&supervisor->lock);
    publish_workers(supervisor);
    return 0;
}

int supervisor_hold(struct supervisor *supervisor, struct error *error)
{
    struct datapath *datapath = supervisor->datapath;
    struct dispatch *dispatch = &datapath->dispatch;
    dispatch->hold |= 1;
    doorbell_ring(datapath->doorbell);
    while (dispatch->held != dispatch->hold && !datapath->ended &&
           dispatch->abandoned == NOT_ABANDONED)
        wait_for_news(supervisor, false);
    if (supervisor->active->channel.fault || dispatch->abandoned != NOT_ABANDONED)
        return fail(error, "the filter worker has failed, and its user buffers are lost");
    return 0;
}

struct installation {
    struct ruleset *ruleset;
    struct worker_instance *next; /* NULL once the supervisor has taken it back */
    int connected;                /* 0, or -1 with the error set */
};

static void dismiss(struct supervisor *supervisor, struct worker_instance *instance)
{
    standby_dismiss(&supervisor->standby, &instance->process);
    worker_instance_free(instance);
}

static int prepare(struct supervisor *supervisor, void *context, struct error *error)
{
    struct installation *installation = context;
    struct ruleset *ruleset = installation->ruleset;
    struct worker_instance *next =
        standby_provide(&supervisor->standby, ruleset, false, NULL, error);
    if (!next)
        return -1;
    if (!ruleset->base && try_on_sample(supervisor, next, error)) {
        dismiss(supervisor, next);
        return -1;
    }
    installation->next = next;
    supervisor->is_installing = true;
    return 0;
}

static int take_over(struct supervisor *supervisor, void *context, struct error *error)
{
    struct installation *installation = context;
    struct ruleset *ruleset = installation->ruleset;
    /* A fault may have taken the service off the GPU since. */
    if (installation->connected == 0 &&
        installation->next->process.backend != supervisor->standby.backend) {
        worker_instance_free(installation->next);
        installation->next = NULL;
        installation->connected = prepare(supervisor, installation, error);
    }
    struct worker_instance *next = installation->next;
    installation->next = NULL;
    supervisor->is_installing = false;
    if (!next)
        return -1;
    if (ruleset->base) {
        next->channel.aside = supervisor->standing.aside;
    } else if (installation->connected == 0) {
        ruleset->policy.number = supervisor->active->ruleset->policy.number + 1;
        ruleset_adopt_flows(ruleset, supervisor->active->ruleset);
    }
    if (installation->connected || buffer_transfer_hand_over(supervisor, next, error)) {
        dismiss(supervisor, next);
        return -1;
    }
    /* Kernels are numbered afresh, and whichever was at fault may have been mended. */
    supervisor->recent_faults.strikes = 0;
    return supervisor_swap(supervisor, next, error);
}

static void take_order(struct supervisor *supervisor, bool is_last)
{
    struct dispatch *dispatch = &supervisor->datapath->dispatch;
    pthread_mutex_lock(&supervisor->lock);
    struct order *order = supervisor->order;
    supervisor->takes_orders = !is_last;
    pthread_mutex_unlock(&supervisor->lock);
    if (!order)
        return;
    int result = is_last ? fail(order->error, "the run is ending")
                         : order->task(supervisor, order->context, order->error);
    dispatch->hold += dispatch->hold % 2;
    doorbell_ring(supervisor->datapath->doorbell);
    pthread_mutex_lock(&supervisor->lock);
    order->result = result;
    order->done = true;
    supervisor->order = NULL;
    pthread_cond_broadcast(&supervisor->order_done);
    pthread_mutex_unlock(&supervisor->lock);
}

static void clear_away(struct supervisor *supervisor, bool all)
{
    for (struct worker_instance **link = &supervisor->retiring; *link;) {
        struct worker_instance *instance = *link;
        if (!all)
            standby_dismiss(&supervisor->standby, &instance->process);
        if (!all && !instance->channel.retired) {
            link = &instance->next_retiring;
            continue;
        }
        *link = instance->next_retiring;
        discard(supervisor, instance);
    }
}

static void *run(void *argument)
{
    struct supervisor *supervisor = argument;
    const struct settings *settings = supervisor->standby.settings;
    while (!supervisor->quitting) {
        const struct worker_instance *active = supervisor->active;
        if (active->channel.fault && active->channel.halted)
            recovery_step(supervisor);
        take_order(supervisor, false);
        /* The sink registry's sinks keep their users while another thread looks through them. */
        if (!supervisor->is_installing)
            clear_away(supervisor, false);
        bool warm = run_policy_of(settings).is_lasting && !supervisor->active->channel.fault &&
                    !supervisor->is_installing && !signals_stop_requested();
        publish_workers(supervisor);
        if (warm) {
            standby_keep_warm(&supervisor->standby, supervisor->active->ruleset->policy.number);
            publish_workers(supervisor);
        }
        wait_for_news(supervisor, warm);
    }
    take_order(supervisor, true);
    return NULL;
}

int supervisor_start(struct supervisor *supervisor, struct error *error)
{
    supervisor->takes_orders = true;
    return thread_start(&supervisor->thread, "supervisor", run, supervisor, error);
}

int supervisor_ask(struct supervisor *supervisor, supervisor_task *task, void *context,
                   struct error *error)
{
    struct order order = {task, context, .error = error};
    pthread_mutex_lock(&supervisor->lock);
    while (supervisor->order)
        pthread_cond_wait(&supervisor->order_done, &supervisor->lock);
    if (supervisor->takes_orders) {
        supervisor->order = &order;
        eventfd_write(supervisor->wake_fd, 1);
        while (!order.done)
            pthread_cond_wait(&supervisor->order_done, &supervisor->lock);
    }
    pthread_mutex_unlock(&supervisor->lock);
    return order.done ? order.result : fail(error, "the run is ending");
}

int supervisor_install(struct supervisor *supervisor, struct ruleset *ruleset,
                       const struct settings *settings, struct error *error)
{
    struct installation installation = {.ruleset = ruleset};
    if ((supervisor->check && supervisor->check(supervisor->check_context, error)) ||
        supervisor_ask(supervisor, prepare, &installation, error))
        return -1;
    pthread_mutex_lock(&supervisor->lock);
    if (!ruleset->base)
        installation.connected = ruleset_connect(ruleset, settings, supervisor->inputs,
                                                 &supervisor->sink_registry, error);
    pthread_mutex_unlock(&supervisor->lock);
    int result = supervisor_ask(supervisor, take_over, &installation, error);
    if (installation.next)
        worker_instance_free(installation.next);
    return result;
}

void supervisor_stop(struct supervisor *supervisor)
{
    supervisor->quitting = true;
    eventfd_write(supervisor->wake_fd, 1);
    thread_join(&supervisor->thread);
    worker_process_kill(&supervisor->standby.process);
    if (supervisor->active)
        worker_process_kill(&supervisor->active->process);
}

void supervisor_clear(struct supervisor *supervisor)
{
    supervisor_stop(supervisor);
    clear_away(supervisor, true);
    if (supervisor->active)
        discard(supervisor, supervisor->active);
    sink_registry_clear(&supervisor->sink_registry);
}
