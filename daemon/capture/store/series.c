#include "capture/store/series.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "capture/store/listing.h"
#include "capture/store/ownership.h"
#include "capture/store/place.h"
#include "capture/store/post_rotate.h"
#include "config/pattern.h"

#define CREATE (O_CREAT | O_CLOEXEC)
#define ROOM_BYTES (4 * MIB)
#define NUMBER_DIGITS 17

/* The last number is also kept in a file, since a command may move the numbered ones away, and a
 * writer that a reload has replaced may still be using some up. Returns its descriptor, or -1. */
static int open_number_file(const char *pattern, int flags)
{
    char *folder = place_fixed_folder(pattern);
    char *path = text_format("%s/.%s.number", folder, basename(pattern));
    int fd = open(path, flags | O_CLOEXEC | O_NOFOLLOW, PLACE_FILE_MODE);
    free(path);
    free(folder);
    return fd;
}

static uint64_t read_number(int fd)
{
    char digits[24] = "";
    return pread(fd, digits, NUMBER_DIGITS, 0) > 0 ? strtoull(digits, NULL, 10) : 0;
}

/* A stripe has every so many folders to itself, or shares one if there are too few. */
static size_t folder_after(const struct series *series, size_t folder)
{
    size_t count = capture_path_count(series->capture);
    size_t stripes = capture_stripes(series->capture);
    size_t next = series->stripe;
    while (next <= folder)
        next += stripes;
    return next < count ? next : series->stripe % count;
}

void series_init(struct series *series, struct store *store, unsigned stripe)
{
    const struct capture_settings *capture = store->capture;
    size_t count = capture_path_count(capture);
    *series =
        (struct series){store, capture, stripe, capture->preserving, .folder = stripe % count};
    if (!capture->preserving || !capture_rotates(capture) || stripe)
        return;
    struct listing listing;
    struct error ignored;
    listing_make(&listing, capture, &ignored);
    if (listing.count) {
        series->sequence += listing.files[listing.count - 1].sequence;
        series->folder = folder_after(series, listing.files[listing.count - 1].folder);
    }
    listing_clear(&listing);
    for (size_t i = 0; i < count; i++) {
        int fd = open_number_file(capture_path(capture, i), O_RDONLY);
        if (fd < 0)
            continue;
        uint64_t last = read_number(fd);
        series->sequence = MAX(series->sequence, last + 1);
        close(fd);
    }
}

void series_move_on(struct series *series)
{
    series->folder = (series->used_folder + 1) % capture_path_count(series->capture);
}

void series_clear(struct series *series)
{
    free(series->latest);
}

static char *name_like_tcpdump(const struct series *series, time_t time, bool is_new_period)
{
    const struct capture_settings *capture = series->capture;
    char stem[2 * PATH_MAX];
    struct tm local;
    if (!capture->rotate_ns ||
        !strftime(stem, sizeof stem, capture->path,
                  localtime_r(is_new_period ? &time : &series->named, &local)))
        TEXT_SET(stem, capture->path);
    int digits = 0;
    uint64_t ring = capture->rotate_bytes ? capture->file_limit : 0;
    for (uint64_t highest = ring ? ring - 1 : 0; highest; highest /= 10)
        digits++;
    uint64_t number = is_new_period ? 0 : ring ? series->sequence % ring : series->sequence;
    return text_format("%s%.*llu", stem, digits, (unsigned long long)number);
}

static bool repeats(const struct series *series, const char *name)
{
    return series->latest && strcmp(name, series->latest) == 0;
}

char *series_reused_name(const struct series *series, time_t time, bool is_new_period)
{
    if (series->capture->preserving)
        return NULL;
    char *name = name_like_tcpdump(series, time, is_new_period);
    if (repeats(series, name) || place_is_taken(name))
        return name;
    free(name);
    return NULL;
}

static char *take_name(struct series *series, time_t time, bool is_new_period)
{
    char *name = name_like_tcpdump(series, time, is_new_period);
    series->sequence = is_new_period ? 1 : series->sequence + 1;
    if (!is_new_period)
        return name;
    if (repeats(series, name) && !series->has_warned) {
        series->has_warned = true;
        log_warning("-G overwrites %s, whose name has not changed; put %%H%%M%%S in it", name);
    }
    series->named = time;
    settings_set_text(&series->latest, name);
    return name;
}

/* Those that the time names, and no others: a missing one may be a disk that is not mounted. */
static void make_folders(const char *pattern, char *path)
{
    for (char *slash = path + pattern_fixed_length(pattern); (slash = strchr(slash, '/'));
         slash++) {
        *slash = '\0';
        mkdir(path, PLACE_FOLDER_MODE);
        *slash = '/';
    }
}

static int create(const char *pattern, char *path, int flags)
{
    int fd = open(path, CREATE | flags, PLACE_FILE_MODE);
    /* Retention may remove an empty folder at any moment. */
    for (int tries = 0; fd < 0 && errno == ENOENT && tries < 3; tries++) {
        make_folders(pattern, path);
        fd = open(path, CREATE | flags, PLACE_FILE_MODE);
    }
    return fd;
}

static bool has_room(const char *pattern, uint64_t file_bytes)
{
    struct statvfs disk;
    char *folder = place_fixed_folder(pattern);
    bool known = statvfs(folder, &disk) == 0 && disk.f_blocks;
    free(folder);
    return !known || disk.f_bavail * disk.f_frsize >
                         file_bytes + MIN(ROOM_BYTES, disk.f_blocks * disk.f_frsize / 8);
}

static bool any_has_room(const struct series *series, uint64_t file_bytes)
{
    bool found = false;
    for (size_t i = 0; i < capture_path_count(series->capture) && !found; i++)
        found = has_room(capture_path(series->capture, i), file_bytes);
    return found;
}

bool series_has_room(const struct series *series)
{
    return any_has_room(series, 0);
}

/* A stripe keeps it in a folder that it is using anyway, so no other's disk holds it up. */
static void take_number(struct series *series)
{
    const struct capture_settings *capture = series->capture;
    counter *latest = &series->store->latest_number;
    int fd = open_number_file(capture_path(capture, capture->stripes > 1 ? series->folder : 0),
                              O_CREAT | O_RDWR);
    if (fd >= 0) {
        flock(fd, LOCK_EX);
        uint64_t last = read_number(fd);
        series->sequence = MAX(series->sequence, last + 1);
    }
    uint64_t seen = counter_get(latest);
    while (!atomic_compare_exchange_weak(latest, &seen, MAX(series->sequence, seen + 1)))
        continue;
    series->sequence = MAX(series->sequence, seen + 1);
    if (fd >= 0) {
        dprintf(fd, "%0*llu\n", NUMBER_DIGITS, (unsigned long long)series->sequence);
        flock(fd, LOCK_UN);
        close(fd);
    }
}

static void open_numbered(struct series *series, struct output *output)
{
    size_t count = capture_path_count(series->capture);
    uint64_t file_bytes = series->capture->rotate_bytes + series->capture->rotate_bytes / 50;
    file_bytes = count > 1 && any_has_room(series, file_bytes) ? file_bytes : 0;
    bool is_choosy = count > 1 && any_has_room(series, file_bytes);
    take_number(series);
    for (size_t tried = 0; tried <= series->capture->further_paths.count && output->fd < 0;
         tried++) {
        const char *pattern = capture_path(series->capture, series->used_folder = series->folder);
        series_move_on(series);
        if (is_choosy && !has_room(pattern, file_bytes) && (output->path || tried + 1 < count))
            continue;
        if (output->path && !series->has_warned) {
            series->has_warned = true;
            log_warning("cannot create %s: %m; trying the next folder", output->path);
        }
        do {
            free(output->path);
            output->path = pattern_expand_numbered(pattern, series->named, series->sequence);
            output->fd = create(pattern, output->path, O_RDWR | O_EXCL);
            series->sequence += output->fd >= 0 || errno == EEXIST;
        } while (output->fd < 0 && errno == EEXIST);
    }
    series->folder = folder_after(series, series->used_folder);
}

static int open_preserving(struct series *series, time_t time, struct output *output,
                           struct error *error)
{
    const char *pattern = series->capture->path;
    /* Names go on sorting while packets are written late, but follow a clock that is set back. */
    bool is_ahead = series->named > (time_t)(clock_read(CLOCK_REALTIME) / SECOND);
    series->named = is_ahead ? time : MAX(series->named, time);
    if (capture_rotates(series->capture)) {
        open_numbered(series, output);
        return 0;
    }
    struct stat status;
    output->path = pattern_expand(pattern, series->named);
    if (!index_is_locked(output->path))
        post_rotate_undo(output->path);
    if (place_clear(output->path, "", error))
        return -1;
    /* The command would overwrite what it made of the last run's file. */
    for (const char *const *ending = pattern_repackings;
         series->capture->post_rotate.count && *ending; ending++)
        if (place_clear(output->path, *ending, error))
            return -1;
    /* A service cannot wait for someone to open the other end of a FIFO. */
    bool is_special = stat(output->path, &status) == 0 && !S_ISREG(status.st_mode);
    output->fd = create(pattern, output->path, is_special ? O_WRONLY | O_NONBLOCK : O_RDWR);
    return 0;
}

static void adopt(struct series *series, struct output *output)
{
    /* Only a sign to others, so it matters little if the file system has no locks. Whoever is
     * merely looking lets go at once. */
    for (int tries = 0;
         flock(output->fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK && tries < 2000; tries++)
        usleep(1000);
    /* It is queued from the start, since after a crash another capture may be the one to mend it.
     */
    uint32_t flags = INDEX_OPEN | (series->capture->post_rotate.count ? INDEX_QUEUED : 0);
    output->index = index_create(output->path, output->fd, flags | ownership_mark(series->capture));
    if (!output->index && errno != ENOSPC && !series->has_warned) {
        series->has_warned = true;
        log_warning("cannot write an index for %s: %m", output->path);
    }
}

static bool is_being_recorded(const char *path)
{
    struct index *index = index_open(path, false);
    bool is = index && file_is_locked(path);
    index_free(index);
    return is;
}

static int open_next(struct series *series, time_t time, bool is_new_period, struct output *output,
                     struct error *error)
{
    const struct capture_settings *capture = series->capture;
    bool is_standard = strcmp(capture->path, "-") == 0;
    int result = 0;
    *output = (struct output){.fd = -1};
    if (is_standard) {
        output->path = text_copy(capture_stdout_name(capture));
        output->fd = place_open_stdout();
    } else if (capture->preserving) {
        result = open_preserving(series, time, output, error);
    } else {
        output->path = take_name(series, time, is_new_period);
        if (is_being_recorded(output->path))
            result = fail(error, "will not overwrite %s: gpucapd is writing it", output->path);
        else
            output->fd = open(output->path, CREATE | O_WRONLY | O_TRUNC, 0666);
    }
    struct stat status;
    if (output->fd < 0 || fstat(output->fd, &status)) {
        int cause = errno;
        if (result == 0 && cause == ENXIO)
            fail(error, "cannot open %s: nothing is reading it", output->path);
        else if (result == 0)
            fail_errno(error, "cannot create %s", output->path);
        free(output->path);
        *output = (struct output){.fd = -1};
        errno = cause;
        return -1;
    }
    output->is_file = !is_standard && S_ISREG(status.st_mode);
    if (output->is_file && capture->preserving)
        adopt(series, output);
    return 0;
}

static atomic_uint opening_count; /* in all the series of this process */

int series_open_next(struct series *series, time_t time, bool is_new_period, struct output *output,
                     struct error *error)
{
    opening_count++;
    int result = open_next(series, time, is_new_period, output, error);
    opening_count--;
    return result;
}

bool series_may_be_opening(const struct listed *file)
{
    return !file->size_bytes && !file->index_bytes && opening_count;
}
