#include "supervisor/standby.h"

#include "base/clock.h"
#include "base/signals.h"

#define STANDBY_DELAY_LEAST_NS (100 * MS)
#define STANDBY_DELAY_MOST_NS (30 * SECOND)

void standby_init(struct standby *standby)
{
    standby->backend =
        standby->settings->backend == BACKEND_AUTO ? BACKEND_CUDA : standby->settings->backend;
}

bool standby_leave_gpu(struct standby *standby, const struct ruleset *ruleset, const char *why)
{
    if (standby->settings->backend != BACKEND_AUTO || standby->backend == BACKEND_CPU)
        return false;
    standby->backend = BACKEND_CPU;
    standby->lost_gpu = standby->has_run;
    standby->due_ns = standby->delay_ns = 0;
    TEXT_SET(standby->no_gpu, why);
    worker_process_kill(&standby->process);
    if (standby->lost_gpu)
        events_notify(standby->events, EVENT_BACKEND_CHANGED, ruleset->policy.number, NULL,
                      "going on with the CPU back end, because the GPU has failed: %s", why);
    return true;
}

static struct worker_instance *try_to_provide(struct standby *standby, struct ruleset *ruleset,
                                              struct paths *includes, struct error *error)
{
    struct worker_process *process = &standby->process;
    if (!process->pid && worker_process_open(process, standby->backend, standby->settings,
                                             standby->arena, standby->doorbell, error)) {
        if (standby->settings->backend != BACKEND_AUTO)
            fail_within(error, "the %s back end cannot start", backend_names[standby->backend]);
        return NULL;
    }
    if (ruleset_build(ruleset,
                      (struct machine){standby->backend, process->capacity.architecture,
                                       standby->settings->opencl_device},
                      includes, error))
        return NULL;
    return worker_instance_new(ruleset, process, standby->rx_ring_count, standby->rx_ring_bytes,
                               standby->settings->idle == IDLE_POLL, error);
}

struct worker_instance *standby_provide(struct standby *standby, struct ruleset *ruleset,
                                        bool may_leave_gpu, struct paths *includes,
                                        struct error *error)
{
    for (;;) {
        /* The standby may have died unnoticed, so its failure proves nothing. */
        bool was_standby = standby->process.pid;
        struct worker_instance *instance = try_to_provide(standby, ruleset, includes, error);
        standby->has_run |= instance != NULL;
        if (instance || error->status == STATUS_USAGE || signals_check_patience(error))
            return instance;
        worker_process_kill(&standby->process);
        if (!was_standby && !(may_leave_gpu && standby_leave_gpu(standby, ruleset, error->text)))
            return NULL;
    }
}

void standby_dismiss(struct standby *standby, struct worker_process *process)
{
    struct error ignored;
    if (process->pid && process->capacity.reusable && process->backend == standby->backend &&
        !standby->process.pid &&
        worker_process_ask(process, &(struct request){.kind = REQUEST_UNLOAD}, NULL,
                           (struct bytes){0}, NULL, &ignored) == 0)
        standby->process = worker_process_take(process);
    worker_process_kill(process);
}

static void put_off_standby(struct standby *standby, uint64_t generation, const char *what,
                            const struct error *error)
{
    uint64_t now_ns = clock_now();
    bool was_calm = now_ns - standby->due_ns > 2 * STANDBY_DELAY_MOST_NS;
    standby->delay_ns =
        was_calm ? STANDBY_DELAY_LEAST_NS : MIN(2 * standby->delay_ns, STANDBY_DELAY_MOST_NS);
    standby->due_ns = now_ns + standby->delay_ns;
    events_notify(standby->events, EVENT_WORKER_FAULT, generation, NULL,
                  "the standby worker %s: %s", what, error->text);
}

void standby_keep_warm(struct standby *standby, uint64_t generation)
{
    struct error error;
    if (worker_process_has_failed(&standby->process)) {
        worker_process_explain(&standby->process, &error);
        put_off_standby(standby, generation, "is gone", &error);
    }
    if (!standby->process.pid && clock_now() >= standby->due_ns &&
        worker_process_open(&standby->process, standby->backend, standby->settings, standby->arena,
                            standby->doorbell, &error) &&
        !signals_check_patience(&error)) {
        TEXT_SET(standby->no_standby, error.text);
        put_off_standby(standby, generation, "cannot start", &error);
    }
    if (standby->process.pid)
        *standby->no_standby = '\0';
}
