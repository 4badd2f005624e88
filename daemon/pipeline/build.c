/* Puts a pipeline together from settings, and takes it apart. */
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/signals.h"
#include "base/user.h"
#include "config/run_policy.h"
#include "pipeline/parts.h"
#include "port/placement.h"

#define STALL_TIMEOUT_NS (200 * MS)

/* The arena is the rx rings, and then the sample blocks. */
static int make_arena(struct pipeline *pipeline, struct error *error)
{
    const struct settings *settings = pipeline->settings;
    unsigned count = pipeline->inputs.queue_count;
    size_t total = settings_buffer_bytes(settings, count);
    pipeline->rx_ring_bytes = total / count / (4 * KIB) * (4 * KIB);
    size_t rx_rings_bytes = count * pipeline->rx_ring_bytes;
    if (shared_create(&pipeline->arena, "buffer",
                      rx_rings_bytes + pipeline->inputs.count * SAMPLE_BYTES, SHARED_READ_ONLY,
                      error) ||
        shared_create(&pipeline->doorbell, "bell", sizeof(struct doorbell), SHARED_WRITABLE, error))
        return -1;
    sample_make(&pipeline->supervisor.sample, &pipeline->inputs, pipeline->arena.data,
                rx_rings_bytes);
    return 0;
}

static void make_rx_rings(struct pipeline *pipeline)
{
    const struct settings *settings = pipeline->settings;
    unsigned count = pipeline->inputs.queue_count;
    pipeline->receivers = allocate(count * sizeof *pipeline->receivers);
    pipeline->rx_queues = allocate(count * sizeof *pipeline->rx_queues);
    unsigned number = 0;
    for (const struct input *input = pipeline->inputs.list; number < count; input++) {
        for (unsigned queue = 0; queue < input->source->queue_count; queue++, number++) {
            struct receiver *receiver = &pipeline->receivers[number];
            receiver->pipeline = pipeline;
            receiver->input = input;
            receiver->queue = queue;
            receiver->rx_ring = rx_ring_new(&(struct rx_ring_settings){
                .arena = pipeline->arena.data,
                .offset = number * pipeline->rx_ring_bytes,
                .size_bytes = pipeline->rx_ring_bytes,
                .port = input->port,
                .link_type = input->source->link.type,
                .flush_ns = settings->flush_us * US,
                .is_blocking = run_policy_of(settings).is_blocking,
                .packer = input->source->in_cache ? &packer_plain : packer_streaming(),
                .consumer = pipeline->doorbell.data,
                .queue = queue,
            });
            if (!settings->input)
                placement_move_memory(&settings->ports[input->port],
                                      (uint8_t *)pipeline->arena.data +
                                          number * pipeline->rx_ring_bytes,
                                      pipeline->rx_ring_bytes);
            rx_ring_switch(receiver->rx_ring, (uint32_t)(input - pipeline->inputs.list),
                           input->port, input->source->link.type);
            pipeline->rx_queues[number].rx_ring = receiver->rx_ring;
            pipeline->rx_queues[number].number = number;
        }
    }
}

static int make_first_instance(struct pipeline *pipeline, struct paths *includes,
                               struct error *error)
{
    struct supervisor *supervisor = &pipeline->supervisor;
    struct ruleset *ruleset =
        pipeline_read_rules(pipeline, pipeline->settings, &pipeline->flow_memory, error);
    const char *user = pipeline->settings->user;
    if (!ruleset || make_arena(pipeline, error) || (user && user_become(user, error))) {
        ruleset_release(ruleset);
        return -1;
    }
    supervisor->standby = (struct standby){pipeline->settings,      &pipeline->arena,
                                           &pipeline->doorbell,     pipeline->inputs.queue_count,
                                           pipeline->rx_ring_bytes, .events = pipeline->events};
    supervisor->datapath = &pipeline->datapath;
    supervisor->inputs = &pipeline->inputs;
    supervisor->sink_registry.inputs = &pipeline->settings->inputs;
    supervisor->sink_registry.lock = &supervisor->lock;
    return supervisor_open(supervisor, ruleset, includes, error);
}

static void wire_datapath(struct pipeline *pipeline)
{
    const struct settings *settings = pipeline->settings;
    struct datapath *datapath = &pipeline->datapath;
    datapath_init(datapath, pipeline->rx_queues, pipeline->inputs.queue_count,
                  &pipeline->supervisor.active->channel, pipeline->doorbell.data);
    datapath->gather.stall_timeout_ns = settings->flush_us * US + STALL_TIMEOUT_NS;
    datapath->slices.packet_limit = settings->packet_limit;
    datapath->slices.backpressure.is_blocking = run_policy_of(settings).is_blocking;
    datapath->slices.event_rate.events = pipeline->events;
    datapath->flows.clock.uses_packet_time = run_policy_of(settings).uses_packet_time;
    datapath->thread_pool = &pipeline->thread_pool;
    pipeline->tail_clients.slots = datapath->tail_clients;
    pipeline->tail_clients.turns = &datapath->turns;
    datapath->spins = settings->idle == IDLE_POLL;
}

static int start_inputs(struct pipeline *pipeline, struct error *error)
{
    bool has_user = pipeline->settings->user;
    if (pipeline->inputs.reader)
        reader_on_new_link(pipeline->inputs.reader, pipeline_adapt_to_new_link, pipeline);
    if ((has_user && user_regain_capabilities(error)) || inputs_start(&pipeline->inputs, error))
        return -1;
    return has_user ? user_forfeit_capabilities(error) : 0;
}

static int assemble(struct pipeline *pipeline, struct paths *includes, struct error *error)
{
    struct supervisor *supervisor = &pipeline->supervisor;
    pipeline->datapath.main_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pipeline->datapath.supervisor_fd = supervisor->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (pipeline->datapath.main_fd < 0 || supervisor->wake_fd < 0)
        return fail_errno(error, "cannot make an eventfd");
    if (inputs_open(&pipeline->inputs, pipeline->settings, error) ||
        make_first_instance(pipeline, includes, error))
        return -1;
    struct ruleset *ruleset = supervisor->active->ruleset;
    make_rx_rings(pipeline);
    wire_datapath(pipeline);
    if (start_inputs(pipeline, error))
        return -1;
    pipeline_lock(pipeline);
    int result = ruleset_connect(ruleset, pipeline->settings, &pipeline->inputs,
                                 &supervisor->sink_registry, error);
    pipeline_unlock(pipeline);
    if (result == 0)
        ruleset_adopt_flows(ruleset, NULL);
    return result;
}

struct pipeline *pipeline_open(const struct settings *settings, struct paths *includes,
                               struct error *error)
{
    struct pipeline *pipeline = allocate(sizeof *pipeline);
    pipeline->settings = settings;
    pipeline->events = settings->service || settings->events ? events_new() : NULL;
    pthread_mutex_init(&pipeline->supervisor.lock, NULL);
    pthread_cond_init(&pipeline->supervisor.order_done, NULL);
    signals_set_patience(PATIENCE_UNTIL_STOP);
    clock_follow_wall();
    if (assemble(pipeline, includes, error)) {
        pipeline_free(pipeline);
        return NULL;
    }
    return pipeline;
}

void pipeline_free(struct pipeline *pipeline)
{
    if (!pipeline)
        return;
    supervisor_clear(&pipeline->supervisor);
    thread_pool_stop(&pipeline->thread_pool);
    datapath_clear(&pipeline->datapath);
    flow_memory_release(pipeline->flow_memory, (struct flow_memory){0});
    inputs_close(&pipeline->inputs);
    for (unsigned i = 0; pipeline->receivers && i < pipeline->inputs.queue_count; i++)
        rx_ring_free(pipeline->receivers[i].rx_ring);
    free(pipeline->receivers);
    free(pipeline->rx_queues);
    free(pipeline->events);
    shared_release(&pipeline->arena);
    shared_release(&pipeline->doorbell);
    close(pipeline->datapath.main_fd);
    close(pipeline->supervisor.wake_fd);
    free(pipeline);
}
