/* gpucap: one capture, typed like tcpdump. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/credentials.h"
#include "base/log.h"
#include "base/signals.h"
#include "capture/input/reader.h"
#include "capture/store/place.h"
#include "pipeline/pipeline.h"
#include "port/device.h"
#include "port/port.h"
#include "programs/gpucap_options.h"
#include "programs/options.h"
#include "programs/stats_file.h"
#include "rules/expression.h"
#include "service/event_log.h"
#include "service/watch.h"
#include "worker/cpu/sanitizer.h"
#include "worker/process.h"
#include "worker/worker.h"

#define PROGRESS_NS (500 * MS)

static int dump_expression(const struct command *command, struct error *error)
{
    const struct settings *settings = command->settings;
    const char *text = settings->rules[0].match ? settings->rules[0].match : "";
    struct reader *reader = NULL;
    int dlt = settings->port_count ? port_expected_dlt(&settings->ports[0]) : settings->assumed_dlt;
    if (settings->input && !(reader = reader_open(&settings->inputs, false, error)))
        return -1;
    struct bpf_program program;
    int result = reader ? expression_compile_for_file(text, reader_catalog(reader)->kinds[0].handle,
                                                      &program, error)
                        : expression_compile_for_link(text, dlt, true, &program, error);
    if (result == 0) {
        bpf_dump(&program, command->dump_level);
        pcap_freecode(&program);
    }
    reader_free(reader);
    return result;
}

static void watch_to_the_end(struct pipeline *pipeline, struct event_log *event_log,
                             bool show_progress)
{
    struct events *events = pipeline_events(pipeline);
    for (uint64_t shown_ns = clock_now(); pipeline_watch(pipeline);) {
        if (events)
            event_log_drain(event_log, pipeline);
        if (!show_progress || pipeline_progress(pipeline) < 0 ||
            clock_now() - shown_ns < PROGRESS_NS)
            continue;
        struct stats stats;
        pipeline_stats(pipeline, &stats);
        log_progress("%3.0f%%, %" PRIu64 " packets read, %" PRIu64 " kept",
                     100 * pipeline_progress(pipeline), stats.received, stats.kept);
        shown_ns = clock_now();
    }
}

static int open_events(const struct settings *settings, struct event_log *event_log,
                       struct error *error)
{
    const char *path = settings->events;
    struct event_file *file = NULL;
    if (path && (strcmp(path, "-") == 0 || file_is_open_as(path, STDOUT_FILENO))) {
        const struct capture_settings *capture = &settings->captures[0];
        if (settings->capture_count && !capture_prints(capture) &&
            (strcmp(capture->path, "-") == 0 || file_is_open_as(capture->path, STDOUT_FILENO)) &&
            strcmp(path, "/dev/null") != 0)
            return fail_usage(error, "--events and -w cannot both go to standard output");
        file = event_file_adopt("-", place_open_stdout(), error);
        return file ? event_log_start(event_log, file, error) : -1;
    }
    if (path && settings->capture_count && file_is_same(path, settings->captures[0].path))
        return fail_usage(error, "--events and -w name the same file, %s", path);
    if (path &&
        (settings_protect_inputs(settings, path, error) || !(file = event_file_open(path, error))))
        return -1;
    return path ? event_log_start(event_log, file, error) : 0;
}

static void await_writers(const struct settings *settings)
{
    const struct rule_settings *rule = &settings->rules[0];
    struct paths files = {0};
    for (unsigned i = 0; i < settings->rule_count * LIST_KINDS; i++)
        paths_add_all(&files, &settings->rules[i / LIST_KINDS].lists[i % LIST_KINDS]);
    if (rule->kernel)
        paths_add(&files, rule->kernel);
    for (unsigned i = 0; i < rule->buffer_count; i++)
        if (rule->buffers[i].file)
            paths_add(&files, rule->buffers[i].file);
    struct writers writers = {0};
    uint64_t deadline_ns = clock_now() + WRITER_PATIENCE_S * SECOND;
    for (size_t i = 0; i < files.count; i++)
        if (!writers_await(&writers, files.items[i], deadline_ns))
            log_warning("%s is still being written, so it may be incomplete", files.items[i]);
    writers_clear(&writers);
    paths_clear(&files);
}

static bool print_count(struct pipeline *pipeline)
{
    struct stats stats;
    pipeline_stats(pipeline, &stats);
    int fd = place_open_stdout();
    bool is_written =
        dprintf(fd, "%" PRIu64 " packet%s\n", stats.kept, stats.kept == 1 ? "" : "s") > 0;
    if (!is_written)
        log_error("cannot write standard output: %m");
    close(fd);
    return is_written;
}

static enum status finish(struct command *command, struct pipeline *pipeline,
                          struct event_log *event_log)
{
    enum status status = pipeline_finish(pipeline);
    bool has_all_events = event_log_finish(event_log, pipeline);
    bool has_printed = printer_finish(&command->printer);
    has_printed &= !command->counts || print_count(pipeline);
    if (sanitizer_count())
        log_error("--sanitize found %" PRIu64 " bad accesses", sanitizer_count());
    return sanitizer_count() || !has_all_events || !has_printed ? STATUS_FAILURE : status;
}

static enum status capture(struct command *command, struct event_log *event_log)
{
    struct settings *settings = command->settings;
    bool prints =
        settings->capture_count && capture_prints(&settings->captures[settings->capture_count - 1]);
    bool show_progress = isatty(STDERR_FILENO) && !(prints && isatty(STDOUT_FILENO));
    struct error error;
    struct stats_file stats;
    await_writers(settings);
    if (open_events(settings, event_log, &error) ||
        stats_file_open(&stats, command->stats_path, settings, &error))
        return error_report(&error);
    place_claim_stdout(settings);
    worker_process_inside = worker_run_inside;
    struct pipeline *pipeline =
        printer_open(&command->printer, &error) ? NULL : pipeline_open(settings, NULL, &error);
    if (!pipeline || pipeline_start(pipeline, &error)) {
        stats_file_abandon(&stats);
        pipeline_free(pipeline);
        return error_report(&error);
    }
    /* With no tcpdump, the capture fails at its first write, and ends the run like any other. */
    bool has_printer = printer_start(&command->printer, &error) == 0;
    if (!has_printer)
        error_report(&error);
    /* Only now is tcpdump in a group of its own, where a Ctrl-C does not reach it. */
    pipeline_announce(pipeline);
    watch_to_the_end(pipeline, event_log, show_progress);
    enum status status = finish(command, pipeline, event_log);
    status = stats_file_conclude(&stats, pipeline, !settings->input,
                                 has_printer ? status : STATUS_FAILURE);
    pipeline_free(pipeline);
    return status;
}

int main(int count, char *arguments[])
{
    struct command command;
    struct error error;
    enum status status = STATUS_OK;
    credentials_take();
    int result = command_parse(&command, count, arguments, &error);
    if (result == 0) {
        struct event_log event_log;
        event_log_init(&event_log, command.settings);
        signals_catch();
        if (command.list_devices)
            result = device_list(stdout, &error);
        else if (command.list_link_types)
            result = port_list_link_types(&command.settings->ports[0], stdout, &error);
        else if (command.dump_level)
            result = dump_expression(&command, &error);
        else if (command.check)
            result = pipeline_check(command.settings, &error);
        else
            status = capture(&command, &event_log);
        event_log_clear(&event_log);
    }
    settings_free(command.settings);
    printer_clear(&command.printer);
    return (int)options_conclude(result, status, &error);
}
