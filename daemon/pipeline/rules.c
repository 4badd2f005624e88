/* A rule set's way from settings to the datapath. The start, a reload and a check all take it, and
 * a check stops after the second step:
 *
 *     read > compile > try on a worker > connect to the sinks > take over
 */
#include "base/log.h"
#include "pipeline/parts.h"

struct ruleset *pipeline_read_rules(struct pipeline *pipeline, const struct settings *settings,
                                    struct flow_memory *memory, struct error *error)
{
    struct ruleset *ruleset = ruleset_new(settings, &pipeline->inputs, error);
    if (!ruleset ||
        flow_memory_provide(memory, &ruleset->policy.flows, settings, pipeline->inputs.queue_count,
                            &pipeline->thread_pool, error)) {
        ruleset_release(ruleset);
        return NULL;
    }
    ruleset->policy.memory = *memory;
    return ruleset;
}

/* Builds the rule set and has it take over. Either way the caller's use of it ends. */
static int install(struct pipeline *pipeline, struct ruleset *ruleset,
                   const struct settings *settings, struct paths *includes, struct error *error)
{
    pipeline_lock(pipeline);
    struct machine machine = pipeline->supervisor.standing.machine;
    pipeline_unlock(pipeline);
    /* The slow part happens here, while the supervisor is free to deal with faults. */
    bool failed = !ruleset || ruleset_build(ruleset, machine, includes, error) ||
                  supervisor_install(&pipeline->supervisor, ruleset, settings, error);
    pipeline_lock(pipeline);
    ruleset_release(ruleset);
    pipeline_unlock(pipeline);
    return failed ? -1 : 0;
}

int pipeline_adapt_to_new_link(void *context, struct error *error)
{
    struct pipeline *pipeline = context;
    pipeline_lock(pipeline);
    struct ruleset *ruleset = ruleset_extend(pipeline->supervisor.standing.ruleset,
                                             pipeline->settings, &pipeline->inputs, error);
    pipeline_unlock(pipeline);
    return install(pipeline, ruleset, pipeline->settings, NULL, error);
}

int pipeline_reload(struct pipeline *pipeline, const struct settings *settings,
                    struct paths *includes, struct error *error)
{
    struct flow_memory memory = pipeline->flow_memory;
    struct ruleset *ruleset =
        settings ? pipeline_read_rules(pipeline, settings, &memory, error) : NULL;
    int result = install(pipeline, ruleset, settings, includes, error);
    if (result)
        flow_memory_release(memory, pipeline->flow_memory);
    else
        pipeline->flow_memory = memory;
    return result;
}

/* CUDA needs no device for a check. */
static struct machine machine_to_check(const struct settings *settings)
{
    struct machine chosen = {settings->backend, 0, settings->opencl_device};
    if (chosen.backend != BACKEND_AUTO && (chosen.backend != BACKEND_CUDA || !settings->service))
        return chosen;
    struct shared page = {0};
    struct worker_process process = {0};
    struct error error;
    bool gpu = shared_create(&page, "check", 1, SHARED_WRITABLE, &error) == 0 &&
               worker_process_open(&process, BACKEND_CUDA, settings, &page, &page, &error) == 0;
    worker_process_kill(&process);
    shared_release(&page);
    if (gpu && process.capacity.is_exclusive && settings->service)
        log_warning(
            "the GPU is in exclusive-process mode, so without MPS no standby worker can start, "
            "and every reload fails; run nvidia-smi -c DEFAULT");
    if (chosen.backend == BACKEND_CUDA)
        return chosen;
    return (struct machine){gpu ? BACKEND_CUDA : BACKEND_CPU, process.capacity.architecture, NULL};
}

int pipeline_check(const struct settings *settings, struct error *error)
{
    struct inputs inputs = {0};
    struct ruleset *ruleset =
        inputs_expect(&inputs, settings, error) ? NULL : ruleset_new(settings, &inputs, error);
    bool failed = !ruleset || ruleset_build(ruleset, machine_to_check(settings), NULL, error);
    /* For a GPU, the build has said so. These rules may yet move to one. */
    if (!failed && ruleset->build.machine.backend == BACKEND_CPU)
        list_set_warn_of_fallbacks(&ruleset->lists);
    ruleset_release(ruleset);
    inputs_close(&inputs);
    return failed ? -1 : 0;
}
