#include "testbed.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/no_fork.h"
#include "base/signals.h"
#include "config/pattern.h"

#define WATCH_MS 10
#define STRIPE_FILE_BYTES (256 * MIB)
/* With history, the buffer counts as drained once it has not shrunk for so long. */
#define SETTLED_NS (100 * MS)

/* At 100 Gbit/s a temporary folder would soon be full, so retention keeps two files a stripe. */
static int add_stripes(struct testbed *testbed, struct error *error)
{
    const struct bench *bench = testbed->scenario->bench;
    if (!bench->output && !(testbed->temporary_folder = file_make_folder(error)))
        return -1;
    char *path = bench->output ? text_copy(bench->output)
                               : file_join(testbed->temporary_folder, "output.pcap");
    char *pattern = pattern_escape(path);
    struct capture_settings *capture =
        settings_add_capture(bench->settings, "output", pattern, error);
    free(pattern);
    free(path);
    if (!capture)
        return -1;
    capture->preserving = true;
    capture->strip = bench->port.strip;
    capture->stripes = (uint32_t)bench->stripes;
    capture->rotate_bytes = STRIPE_FILE_BYTES;
    capture->keep_files = bench->output ? 0 : 2 * bench->stripes;
    return 0;
}

static int add_capture(struct testbed *testbed, struct error *error)
{
    const struct bench *bench = testbed->scenario->bench;
    if (bench->stripes)
        return add_stripes(testbed, error);
    if (!bench->output && !(testbed->temporary = temporary_file(error)))
        return -1;
    const char *path = bench->output ? bench->output : testbed->temporary;
    struct capture_settings *capture = settings_add_capture(bench->settings, "output", path, error);
    if (!capture)
        return -1;
    capture->strip = bench->port.strip;
    capture->preserving = bench->indexes && bench->output;
    bool takes_another_name = capture->preserving && access(path, F_OK) == 0;
    if (!capture->compressed && capture->format != FORMAT_TEXT && !takes_another_name)
        testbed->file = path;
    return 0;
}

static int attach_ports(struct testbed *testbed, struct report *report, struct error *error)
{
    const struct bench *bench = testbed->scenario->bench;
    for (unsigned queue = 0; queue < testbed->queues; queue++)
        if (scenario_attach(testbed->scenario, &testbed->fake_ports[queue], queue, report, error))
            return -1;
    if (!bench->forwards)
        return 0;
    testbed->null_port =
        null_port_attach(bench_null_ports(bench), (unsigned)MAX(bench->transmit_queues, 1),
                         testbed->fake_ports, testbed->queues, error);
    return testbed->null_port ? 0 : -1;
}

int testbed_open(struct testbed *testbed, const struct scenario *scenario, struct report *report,
                 struct error *error)
{
    const struct bench *bench = scenario->bench;
    testbed->scenario = scenario;
    testbed->queues = report->queues;
    testbed->fake_ports = no_fork_allocate(testbed->queues * sizeof *testbed->fake_ports);
    bench->settings->service = bench->reload_ns;
    scenario_add_ports(scenario, testbed->queues, 0);
    if (((!bench->forwards || bench->follow) && add_capture(testbed, error)) ||
        !(testbed->pipeline = pipeline_open(bench->settings, NULL, error)) ||
        attach_ports(testbed, report, error))
        return -1;
    struct stat status;
    if (testbed->file && (stat(testbed->file, &status) || !S_ISREG(status.st_mode)))
        testbed->file = NULL;
    if (bench->profiles)
        testbed->stages = stages_new(&testbed->stages_count);
    if (pipeline_start(testbed->pipeline, error))
        return -1;
    testbed->is_running = true;
    if (bench->tails && tail_client_start(&testbed->tail_client, testbed->pipeline,
                                          &scenario->frame_set, &scenario->oracle, error)) {
        testbed_finish(testbed);
        return -1;
    }
    return 0;
}

void testbed_clear(struct testbed *testbed)
{
    pipeline_free(testbed->pipeline);
    null_port_free(testbed->null_port);
    temporary_remove(testbed->temporary);
    if (testbed->temporary_folder)
        file_remove_folder(testbed->temporary_folder);
    free(testbed->temporary_folder);
    for (unsigned queue = 0; queue < testbed->queues; queue++)
        flow_generator_clear(&testbed->fake_ports[queue].generator.flow_generator);
    no_fork_unmap(testbed->fake_ports, testbed->queues * sizeof *testbed->fake_ports);
    stages_free(testbed->stages);
    free(testbed->pauses);
}

static bool watch(struct testbed *testbed, int pause_ms)
{
    if (!testbed->is_running)
        return false;
    poll(&(struct pollfd){.fd = pipeline_fd(testbed->pipeline), .events = POLLIN}, 1, pause_ms);
    testbed->is_running = pipeline_look(testbed->pipeline) && !signals_stop_requested();
    return testbed->is_running;
}

bool testbed_watch(struct testbed *testbed)
{
    return watch(testbed, WATCH_MS);
}

static bool await_queues(struct testbed *testbed)
{
    for (unsigned queue = 0; queue < testbed->queues; queue++)
        while (!fake_port_has_begun(&testbed->fake_ports[queue]) && watch(testbed, 1))
            continue;
    return testbed->is_running;
}

/* Even after an early end, since a queue stays in a control until it is given another load. */
static void share_load(struct testbed *testbed, struct load load)
{
    load.mpps /= testbed->queues;
    for (unsigned queue = 0; queue < testbed->queues; queue++)
        if (fake_port_has_begun(&testbed->fake_ports[queue]))
            fake_port_set_load(&testbed->fake_ports[queue], load);
}

bool testbed_offer(struct testbed *testbed, struct load load)
{
    if (testbed->is_running)
        share_load(testbed, load);
    return await_queues(testbed);
}

static bool is_empty(const struct stats *stats)
{
    uint64_t waiting = stats->in_flight + stats->tail.queued;
    for (unsigned i = 0; i < stats->sink_count; i++)
        waiting += stats->sinks[i].counts.queued;
    return !waiting;
}

/* History holds its packets, and delays its captures, for as long as its rule asks. */
static bool drain(struct testbed *testbed)
{
    struct stats stats;
    uint64_t least_bytes = UINT64_MAX;
    for (uint64_t shrank_ns = 0; testbed_watch(testbed);) {
        pipeline_stats(testbed->pipeline, &stats);
        if (stats.buffer_used_bytes < least_bytes) {
            least_bytes = stats.buffer_used_bytes;
            shrank_ns = clock_now();
        }
        if (is_empty(&stats) || (stats.history_wanted_ns && clock_now() - shrank_ns > SETTLED_NS))
            return true;
    }
    return false;
}

bool testbed_pause(struct testbed *testbed)
{
    share_load(testbed, (struct load){0});
    if (!await_queues(testbed) || !drain(testbed))
        return false;
    testbed->pauses =
        must(reallocarray(testbed->pauses, testbed->pause_count + 1, sizeof *testbed->pauses));
    struct pause *pause = &testbed->pauses[testbed->pause_count++];
    for (unsigned queue = 0; queue < testbed->queues; queue++)
        pause->delivered[queue] = counter_get(&testbed->fake_ports[queue].delivered);
    pause->wall_ns = clock_now() + clock_wall_offset();
    /* A file's times may be whole microseconds. */
    clock_sleep(10 * US);
    return true;
}

bool testbed_finish(struct testbed *testbed)
{
    share_load(testbed, (struct load){0});
    pipeline_stop(testbed->pipeline);
    while (pipeline_watch(testbed->pipeline))
        continue;
    bool is_sound = pipeline_finish(testbed->pipeline) == STATUS_OK;
    tail_client_join(&testbed->tail_client);
    return is_sound && testbed->is_running;
}
