#include "capture/store/losses.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/store/place.h"

#define FILE_BYTES (8 * KIB)
#define HEADER "gpucap losses 1 since "
#define PERIOD_FORMAT "%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%s"
#define CLOSE_NS SECOND

static uint64_t gap_between(const struct loss_period *one, const struct loss_period *other)
{
    uint64_t end_ns = MIN(one->last_ns, other->last_ns);
    return MAX(MAX(one->first_ns, other->first_ns), end_ns) - end_ns;
}

void loss_period_join(struct loss_period *period, const struct loss_period *other)
{
    period->first_ns = MIN(period->first_ns, other->first_ns);
    period->last_ns = MAX(period->last_ns, other->last_ns);
    period->count += other->count;
}

/* Those that are closest for their age, so that recent losses keep their detail. */
static void join_closest(struct losses *losses)
{
    struct loss_period *last = &losses->periods[--losses->count];
    struct loss_period *pair[] = {last - 1, last};
    double least = INFINITY;
    for (struct loss_period *one = losses->periods; one < last; one++) {
        for (struct loss_period *other = one + 1; other <= last; other++) {
            double cost =
                (double)gap_between(one, other) / (double)(gap_between(other, last) + SECOND);
            if (cost >= least || strcmp(one->cause, other->cause) != 0)
                continue;
            least = cost;
            pair[0] = one;
            pair[1] = other;
        }
    }
    loss_period_join(pair[0], pair[1]);
    memmove(pair[1], pair[1] + 1, (size_t)(last - pair[1]) * sizeof *last);
}

void losses_add(struct losses *losses, struct loss_period period)
{
    for (struct loss_period *each = losses->periods + losses->count; each-- > losses->periods;) {
        if (gap_between(each, &period) <= CLOSE_NS && strcmp(each->cause, period.cause) == 0) {
            loss_period_join(each, &period);
            return;
        }
    }
    losses->periods[losses->count++] = period;
    if (losses->count > LOSS_PERIODS)
        join_closest(losses);
}

static bool add_text(struct losses *losses, const char *text)
{
    uint64_t numbers[3];
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        char *end;
        numbers[i] = strtoull(text, &end, 10);
        if (end == text || *end != ',')
            return false;
        text = end + 1;
    }
    struct loss_period period = {numbers[0], numbers[1], .count = numbers[2]};
    TEXT_SET(period.cause, text);
    losses_add(losses, period);
    return true;
}

/* A disk that was full from the start has no room for the file's content, but usually has some for
 * names. Each period is then the name of an empty file, which `stand_ins` gets. */
static bool read_stand_ins(const char *path, struct losses *losses, struct paths *stand_ins)
{
    char *folder_path = file_folder_of(path);
    DIR *folder = opendir(folder_path);
    free(folder_path);
    if (!folder)
        return false;
    const char *name = basename(path);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const char *rest = entry->d_name + strnlen(entry->d_name, strlen(name));
        if (strncmp(entry->d_name, name, strlen(name)) != 0 || *rest != '.' ||
            !add_text(losses, rest + 1))
            continue;
        char *stand_in = text_format("%s%s", path, rest);
        paths_append(stand_ins, stand_in);
        free(stand_in);
    }
    closedir(folder);
    return true;
}

/* Returns the file's size, or -1. */
static ssize_t read_file(const char *path, int fd, struct losses *losses, struct paths *stand_ins)
{
    char text[FILE_BYTES + 1];
    ssize_t size = pread(fd, text, FILE_BYTES, 0);
    if (size <= 0)
        return size == 0 && read_stand_ins(path, losses, stand_ins) ? 0 : -1;
    text[size] = '\0';
    char *rest;
    bool is_sound = strncmp(text, HEADER, strlen(HEADER)) == 0 && strtok_r(text, "\n", &rest);
    uint64_t since_ns = is_sound ? strtoull(text + strlen(HEADER), NULL, 10) : 0;
    if (since_ns && (!losses->since_ns || since_ns < losses->since_ns))
        losses->since_ns = since_ns;
    for (const char *line; is_sound && (line = strtok_r(NULL, "\n", &rest));)
        is_sound = add_text(losses, line);
    errno = EBADMSG;
    return is_sound ? size : -1;
}

static bool write_file(int fd, const struct losses *losses)
{
    char text[FILE_BYTES];
    size_t size = (size_t)snprintf(text, sizeof text, HEADER "%" PRIu64 "\n", losses->since_ns);
    for (const struct loss_period *each = losses->periods; each < losses->periods + losses->count;
         each++)
        size += (size_t)snprintf(text + size, sizeof text - size, PERIOD_FORMAT "\n",
                                 each->first_ns, each->last_ns, each->count, each->cause);
    memset(text + size, '\n', sizeof text - size);
    errno = ENOSPC;
    return pwrite(fd, text, sizeof text, 0) == sizeof text;
}

/* The new ones come first, so that a crash may tell of a loss twice, but never hide it. `surplus`
 * has the earlier ones, and is left with those that should go. */
static bool write_stand_ins(const char *path, const struct losses *losses, struct paths *surplus)
{
    struct paths made = {0};
    struct paths wanted = {0};
    bool is_written = true;
    for (const struct loss_period *each = losses->periods;
         is_written && each < losses->periods + losses->count; each++) {
        char *name = text_format("%s." PERIOD_FORMAT, path, each->first_ns, each->last_ns,
                                 each->count, each->cause);
        int fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PLACE_FILE_MODE);
        is_written = fd >= 0 || errno == EEXIST;
        paths_append(&wanted, name);
        if (fd >= 0) {
            paths_append(&made, name);
            close(fd);
        }
        free(name);
    }
    if (is_written)
        paths_clear(&made);
    for (size_t i = 0; is_written && i < surplus->count; i++)
        if (paths_add(&wanted, surplus->items[i]))
            paths_append(&made, surplus->items[i]);
    paths_clear(&wanted);
    paths_clear(surplus);
    *surplus = made;
    return is_written;
}

/* The writer from before a reload may be adding to it too. */
static bool save_in(const char *path, const struct losses *fresh)
{
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, PLACE_FILE_MODE);
    if (fd < 0)
        return false;
    struct losses losses = {0};
    struct paths surplus = {0};
    flock(fd, LOCK_EX);
    ssize_t size = read_file(path, fd, &losses, &surplus);
    losses.since_ns = losses.since_ns ? losses.since_ns : clock_read(CLOCK_REALTIME);
    for (size_t i = 0; i < fresh->count; i++)
        losses_add(&losses, fresh->periods[i]);
    /* A damaged one is left for extractions to complain of, until there is more to tell. */
    bool is_saved = (size && !fresh->count) || write_file(fd, &losses);
    if (!is_saved && !size && ftruncate(fd, 0) == 0)
        is_saved = write_stand_ins(path, &losses, &surplus);
    else if (!is_saved)
        paths_clear(&surplus);
    int cause = errno;
    for (size_t i = 0; i < surplus.count; i++)
        unlink(surplus.items[i]);
    paths_clear(&surplus);
    /* A child that a reload has forked may have the descriptor. */
    flock(fd, LOCK_UN);
    close(fd);
    errno = cause;
    return is_saved;
}

bool losses_save(const struct losses *fresh, const struct capture_settings *capture, size_t folder)
{
    char *path = place_hidden(capture_path(capture, folder), LOSSES_ENDING);
    bool is_saved = save_in(path, fresh);
    free(path);
    return is_saved;
}

static int load_from(const char *path, struct losses *losses, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : fail_errno(error, "cannot open %s", path);
    /* A writer that keeps it for longer is waiting for its disk. */
    for (int tries = 0; flock(fd, LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK && tries < 200;
         tries++)
        clock_sleep(MS);
    struct paths stand_ins = {0};
    int result =
        read_file(path, fd, losses, &stand_ins) < 0 ? fail_errno(error, "cannot read %s", path) : 0;
    paths_clear(&stand_ins);
    close(fd);
    return result;
}

int losses_load(struct losses *losses, const struct capture_settings *capture, struct error *error)
{
    int result = 0;
    for (size_t i = 0; i < capture_path_count(capture); i++) {
        char *path = place_hidden(capture_path(capture, i), LOSSES_ENDING);
        result |= load_from(path, losses, error);
        free(path);
    }
    return result;
}
