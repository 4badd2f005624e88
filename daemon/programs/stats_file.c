#include "programs/stats_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int stats_file_open(struct stats_file *file, const char *path, const struct settings *settings,
                    struct error *error)
{
    *file = (struct stats_file){.path = path, .fd = -1};
    if (!path)
        return 0;
    if (settings_protect_inputs(settings, path, error))
        return -1;
    int standard = strcmp(path, "-") == 0 || file_is_open_as(path, STDERR_FILENO) ? STDERR_FILENO
                   : file_is_open_as(path, STDOUT_FILENO)                         ? STDOUT_FILENO
                                                                                  : -1;
    file->is_standard = standard >= 0;
    file->is_new = !file->is_standard && access(path, F_OK);
    file->fd = file->is_standard ? fcntl(standard, F_DUPFD_CLOEXEC, 3)
                                 : open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (file->fd < 0)
        return fail_errno(error, "cannot create %s", path);
    for (unsigned i = 0; i < settings->capture_count; i++) {
        const struct capture_settings *capture = &settings->captures[i];
        bool on_stdout = strcmp(capture->path, "-") == 0;
        if (!capture_prints(capture) &&
            (on_stdout ? standard == STDOUT_FILENO : file_is_same(path, capture->path))) {
            stats_file_abandon(file);
            return fail_usage(error, "--stats-json and a capture name the same file, %s", path);
        }
    }
    return 0;
}

void stats_file_abandon(struct stats_file *file)
{
    if (file->fd < 0)
        return;
    if (file->is_new)
        unlink(file->path);
    close(file->fd);
    file->fd = -1;
}

enum status stats_file_conclude(struct stats_file *file, struct pipeline *pipeline, bool live,
                                enum status status)
{
    struct stats stats;
    pipeline_stats(pipeline, &stats);
    stats_log(&stats, live);
    if (!file->path)
        return status;
    json_t *json = stats_json(&stats);
    /* Only an ordinary file can be emptied, or needs to be. */
    bool failed = (!file->is_standard && ftruncate(file->fd, 0) && errno != EINVAL) ||
                  json_dumpfd(json, file->fd, JSON_INDENT(2)) || !fd_write_all(file->fd, "\n", 1) ||
                  close(file->fd);
    struct error error;
    if (failed)
        fail_errno(&error, "cannot write %s", file->path);
    json_decref(json);
    return failed ? error_report(&error) : status;
}
