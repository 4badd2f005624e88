#include "capture/store/place.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "capture/index/index.h"
#include "capture/store/listing.h"
#include "config/pattern.h"

static int claimed_stdout = STDOUT_FILENO;

void place_claim_stdout(struct settings *settings)
{
    bool used = settings->debugging;
    for (unsigned i = 0; i < settings->capture_count; i++) {
        char **path = &settings->captures[i].path;
        if (strcmp(*path, "/dev/null") != 0 && !capture_rotates(&settings->captures[i]) &&
            (file_is_open_as(*path, STDOUT_FILENO) || file_is_open_as(*path, claimed_stdout)))
            settings_set_text(path, "-");
        used |= strcmp(*path, "-") == 0;
    }
    if (!used || claimed_stdout != STDOUT_FILENO)
        return;
    claimed_stdout = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    setvbuf(stdout, NULL, _IOLBF, 0);
}

int place_open_stdout(void)
{
    return fcntl(claimed_stdout, F_DUPFD_CLOEXEC, 3);
}

int place_swap_stdout(int fd)
{
    int before = claimed_stdout;
    claimed_stdout = fd;
    return before;
}

static bool is_in_the_way(const char *path, struct stat *status)
{
    return stat(path, status) == 0 && S_ISREG(status->st_mode) && status->st_size;
}

bool place_is_taken(const char *path)
{
    bool taken = access(path, F_OK) == 0;
    for (const char *const *ending = pattern_repackings; *ending && !taken; ending++) {
        char *repacked = text_format("%s%s", path, *ending);
        taken = access(repacked, F_OK) == 0;
        free(repacked);
    }
    return taken;
}

/* A link to the file is left pointing at the new one. */
int place_clear(const char *path, const char *ending, struct error *error)
{
    struct stat status;
    char *real = *ending ? NULL : realpath(path, NULL);
    const char *stem = real ? real : path;
    char *from = text_format("%s%s", stem, ending);
    if (!is_in_the_way(from, &status)) {
        free(from);
        free(real);
        return 0;
    }
    char *stamp = pattern_expand(PATTERN_ASIDE_STAMP, status.st_mtime);
    char *to = text_format("%s.%s%s", stem, stamp, ending);
    for (unsigned number = 1; place_is_taken(to); number++) {
        free(to);
        to = text_format("%s.%s.%u%s", stem, stamp, number, ending);
    }
    char *indexes[] = {index_path(from), index_path(to)};
    int result = rename(from, to) ? fail_errno(error, "cannot move the earlier %s aside", from) : 0;
    if (result == 0) {
        rename(indexes[0], indexes[1]);
        log_info("the earlier %s%s is now %s", path, ending, to);
    }
    free(indexes[0]);
    free(indexes[1]);
    free(to);
    free(from);
    free(stamp);
    free(real);
    return result;
}

char *place_fixed_folder(const char *pattern)
{
    char *name = pattern_expand(pattern, 0);
    char *start = text_format("%.*s.", (int)pattern_fixed_length(pattern), name);
    char *folder = file_folder_of(start);
    free(start);
    free(name);
    return folder;
}

char *place_hidden(const char *pattern, const char *ending)
{
    const char *slash = memrchr(pattern, '/', pattern_fixed_length(pattern));
    char *name = text_copy(slash ? slash + 1 : pattern);
    for (char *at = name; (at = strchr(at, '/'));)
        *at = ',';
    char *folder = place_fixed_folder(pattern);
    char *path = text_format("%s/.%s.%s", folder, name, ending);
    free(folder);
    free(name);
    return path;
}

static int check_folder(const struct capture_settings *capture, const char *pattern,
                        struct error *error)
{
    struct stat status;
    bool is_pattern = capture->preserving || capture->rotate_ns;
    char *path = is_pattern ? pattern_expand(pattern, time(NULL)) : text_copy(pattern);
    char *folder = file_folder_of(path);
    if (is_pattern && access(folder, F_OK)) {
        free(folder);
        folder = place_fixed_folder(pattern);
    }
    bool needed =
        capture_rotates(capture) || (capture->preserving && strcmp(path, "-") != 0 &&
                                     (is_in_the_way(path, &status) || access(path, F_OK)));
    int result =
        needed && access(folder, W_OK | X_OK) ? fail_errno(error, "cannot create %s", path) : 0;
    free(folder);
    free(path);
    return result;
}

int place_check_folders(const struct capture_settings *capture, struct error *error)
{
    for (size_t i = 0; i < capture_path_count(capture); i++)
        if (check_folder(capture, capture_path(capture, i), error))
            return -1;
    return 0;
}

char *place_present(const struct capture_settings *capture)
{
    if (!capture_rotates(capture))
        return pattern_expand(capture->path, time(NULL));
    struct listing listing;
    struct error ignored;
    listing_make(&listing, capture, &ignored);
    char *path = listing.count ? text_copy(listing.files[listing.count - 1].path) : NULL;
    listing_clear(&listing);
    return path;
}

int place_probe(const char *path, bool is_ours, struct error *error)
{
    struct stat status;
    bool is_stream =
        strcmp(path, "-") == 0 || (stat(path, &status) == 0 && S_ISFIFO(status.st_mode));
    if (is_stream && is_ours)
        return fail_usage(
            error,
            "a change to the capture on %s needs a restart, since its reader has had a file header",
            strcmp(path, "-") ? path : "standard output");
    if (is_stream || !is_in_the_way(path, &status))
        return 0;
    return !is_ours && file_is_locked(path) ? fail(error, "another gpucapd is writing %s", path)
                                            : 1;
}
