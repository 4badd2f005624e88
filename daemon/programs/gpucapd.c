/* gpucapd: the service. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/credentials.h"
#include "base/log.h"
#include "base/signals.h"
#include "capture/store/place.h"
#include "programs/options.h"
#include "programs/stats_file.h"
#include "s3/client.h"
#include "service/service.h"

static const char usage[] = "Usage: gpucapd [-c FILE] [OPTIONS]\n"
                            "Captures by the rules in a settings file, in the foreground.\n";

static const char notes[] =
    "SIGHUP or `gpucapctl reload` loads the file again without losing a packet.\n"
    "Exit status: 0 success, 1 failure while running, 2 bad usage, settings or filter.\n";

struct command {
    const char *path;
    struct paths inputs;
    const char *stats_path;
    bool check;
};

OPTION_HANDLER(set_path, struct command)
{
    return option_set_once(&self->path, typed, value, error);
}

OPTION_HANDLER(set_input, struct command)
{
    return option_add(&self->inputs, typed, value, error);
}

OPTION_HANDLER(set_stats_path, struct command)
{
    return option_set_once(&self->stats_path, typed, value, error);
}

OPTION_HANDLER(set_check, struct command)
{
    self->check = true;
    return 0;
}

static const struct option_row rows[] = {
    {.help = "Options:"},
    {'c', NULL, "FILE", "the settings (" DEFAULT_SETTINGS_PATH ")", set_path},
    {0, "check", NULL, "check them and compile every rule, touching no port", set_check},
    {'r', NULL, "CAPTURE", "run the rules over files in place of the ports; may be repeated",
     set_input},
    {0, "stats-json", "FILE", "write the counts as JSON at the end", set_stats_path},
};

static enum status check(const struct service *service)
{
    struct error error;
    if (pipeline_check(service->settings, &error))
        return error_report(&error);
    /* The check may be run by another user than the service, or before its folders are made. */
    for (unsigned i = 0; i < service->settings->capture_count; i++)
        if (place_check_folders(&service->settings->captures[i], &error) ||
            (service->settings->captures[i].upload && s3_check(&error)))
            log_warning("%s", error.text);
    log_info("%s is valid", service->path);
    return STATUS_OK;
}

static enum status serve(struct service *service, const char *stats_path)
{
    struct error error;
    struct stats_file stats;
    const struct paths *files = &service->reloader.files;
    const char *events = service->settings->events;
    if (stats_path &&
        ((events && file_is_same(stats_path, events)) || paths_have_file(files, stats_path))) {
        fail_usage(&error, "will not write %s: the settings use that file", stats_path);
        return error_report(&error);
    }
    if (stats_file_open(&stats, stats_path, service->settings, &error) ||
        service_start(service, &error)) {
        stats_file_abandon(&stats);
        return error_report(&error);
    }
    enum status status = service_run(service);
    return stats_file_conclude(&stats, service->pipeline, !service->settings->input, status);
}

int main(int count, char *arguments[])
{
    credentials_take();
    struct command command = {0};
    struct error error;
    char *words = NULL;
    int result = options_parse(
        &(struct command_line){usage, notes, &OPTION_TABLE(rows, &command), .table_count = 1},
        count, arguments, &words, &error);
    if (words)
        result = fail_usage(&error, "\"%s\" is not an option; the settings file follows -c", words);
    free(words);
    if (result) {
        paths_clear(&command.inputs);
        return (int)options_conclude(result, STATUS_OK, &error);
    }

    umask(umask(0) | SERVICE_UMASK);
    signals_catch();
    if (!command.inputs.count && !command.check)
        signals_catch_reload();
    if (log_start_queue(&error))
        return (int)error_report(&error);
    struct service *service = allocate(sizeof *service);
    enum status status = service_load(service, command.path ? command.path : DEFAULT_SETTINGS_PATH,
                                      &command.inputs, command.check, &error)
                             ? error_report(&error)
                         : command.check ? check(service)
                                         : serve(service, command.stats_path);
    service_close(service);
    log_finish_queue();
    if (service->is_stuck)
        _exit((int)status);
    free(service);
    paths_clear(&command.inputs);
    return (int)status;
}
