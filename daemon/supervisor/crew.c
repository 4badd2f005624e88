#include "supervisor/crew.h"

#include "base/clock.h"
#include "base/signals.h"

#define STANDBY_DELAY_LEAST_NS (100 * MS)
#define STANDBY_DELAY_MOST_NS (30 * SECOND)

void crew_init(struct crew *crew)
{
    crew->backend =
        crew->settings->backend == BACKEND_AUTO ? BACKEND_CUDA : crew->settings->backend;
}

bool crew_leave_gpu(struct crew *crew, const struct ruleset *ruleset, const char *why)
{
    if (crew->settings->backend != BACKEND_AUTO || crew->backend == BACKEND_CPU)
        return false;
    crew->backend = BACKEND_CPU;
    crew->lost_gpu = crew->has_run;
    crew->standby_due_ns = crew->standby_delay_ns = 0;
    TEXT_SET(crew->no_gpu, why);
    child_kill(&crew->standby);
    if (crew->lost_gpu)
        events_notify(crew->events, EVENT_BACKEND_CHANGED, ruleset->number, NULL,
                      "going on with the CPU back end, because the GPU has failed: %s", why);
    return true;
}

static struct generation *try_to_provide(struct crew *crew, struct ruleset *ruleset,
                                         struct paths *includes, struct error *error)
{
    struct child *child = &crew->standby;
    if (!child->pid &&
        child_open(child, crew->backend, crew->settings, crew->arena, crew->doorbell, error)) {
        if (crew->settings->backend != BACKEND_AUTO)
            fail_within(error, "the %s back end cannot start", backend_names[crew->backend]);
        return NULL;
    }
    if (ruleset_build(ruleset,
                      (struct machine){crew->backend, child->capacity.architecture,
                                       crew->settings->opencl_device},
                      includes, error))
        return NULL;
    return generation_new(ruleset, child, crew->lane_count, crew->lane_bytes,
                          crew->settings->idle == IDLE_POLL, error);
}

struct generation *crew_provide(struct crew *crew, struct ruleset *ruleset, bool may_leave_gpu,
                                struct paths *includes, struct error *error)
{
    for (;;) {
        /* The standby may have died unnoticed, so its failure proves nothing. */
        bool was_standby = crew->standby.pid;
        struct generation *generation = try_to_provide(crew, ruleset, includes, error);
        crew->has_run |= generation != NULL;
        if (generation || error->status == STATUS_USAGE || signals_check_patience(error))
            return generation;
        child_kill(&crew->standby);
        if (!was_standby && !(may_leave_gpu && crew_leave_gpu(crew, ruleset, error->text)))
            return NULL;
    }
}

void crew_dismiss(struct crew *crew, struct child *child)
{
    struct error ignored;
    if (child->pid && child->capacity.reusable && child->backend == crew->backend &&
        !crew->standby.pid &&
        child_ask(child, &(struct request){.kind = REQUEST_UNLOAD}, NULL, (struct bytes){0}, NULL,
                  &ignored) == 0)
        crew->standby = child_take(child);
    child_kill(child);
}

static void put_off_standby(struct crew *crew, uint64_t generation, const char *what,
                            const struct error *error)
{
    uint64_t now_ns = clock_now();
    bool was_calm = now_ns - crew->standby_due_ns > 2 * STANDBY_DELAY_MOST_NS;
    crew->standby_delay_ns =
        was_calm ? STANDBY_DELAY_LEAST_NS : MIN(2 * crew->standby_delay_ns, STANDBY_DELAY_MOST_NS);
    crew->standby_due_ns = now_ns + crew->standby_delay_ns;
    events_notify(crew->events, EVENT_WORKER_FAULT, generation, NULL, "the standby worker %s: %s",
                  what, error->text);
}

void crew_keep_warm(struct crew *crew, uint64_t generation)
{
    struct error error;
    if (child_has_failed(&crew->standby)) {
        child_explain(&crew->standby, &error);
        put_off_standby(crew, generation, "is gone", &error);
    }
    if (!crew->standby.pid && clock_now() >= crew->standby_due_ns &&
        child_open(&crew->standby, crew->backend, crew->settings, crew->arena, crew->doorbell,
                   &error) &&
        !signals_check_patience(&error)) {
        TEXT_SET(crew->no_standby, error.text);
        put_off_standby(crew, generation, "cannot start", &error);
    }
    if (crew->standby.pid)
        *crew->no_standby = '\0';
}
