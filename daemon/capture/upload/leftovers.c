#include "capture/upload/leftovers.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "capture/index/index.h"
#include "capture/store/place.h"
#include "config/pattern.h"

#define SAVED_ENDING "leftovers"
#define SAVED_MOST_BYTES (256 * MIB)

/* The caller frees it. NULL, with errno, if there is no such file. */
static char *entry_of(const char *path, uint64_t *size_bytes)
{
    struct statx status;
    if (statx(AT_FDCWD, path, 0, STATX_INO | STATX_SIZE | STATX_BTIME, &status))
        return NULL;
    struct statx_timestamp born =
        status.stx_mask & STATX_BTIME ? status.stx_btime : (struct statx_timestamp){0};
    *size_bytes = status.stx_size;
    return text_format("%llu:%lld.%u %s", status.stx_ino, born.tv_sec, born.tv_nsec, path);
}

void leftovers_note(struct paths *entries, const char *path)
{
    char *entry = entry_of(path, &(uint64_t){0});
    if (entry)
        paths_append(entries, entry);
    free(entry);
}

const char *leftover_path(const char *entry)
{
    return strchr(entry, ' ') + 1;
}

void leftovers_offer(struct leftovers *leftovers, const struct paths *entries,
                     const struct capture_settings *earlier)
{
    char *list = place_hidden(earlier->path, SAVED_ENDING);
    pthread_mutex_lock(&leftovers->lock);
    paths_add(&leftovers->offering_lists, list);
    free(list);
    for (size_t i = 0; i < entries->count; i++)
        paths_append(&leftovers->offered, entries->items[i]);
    pthread_mutex_unlock(&leftovers->lock);
}

static void load(struct leftovers *leftovers, const struct capture_settings *capture)
{
    char *path = place_hidden(capture->path, SAVED_ENDING);
    struct bytes saved = {0};
    struct error error;
    if (access(path, F_OK) == 0 && file_read(path, SAVED_MOST_BYTES, &saved, &error))
        log_warning("%s, so the files that it lists will not be uploaded", error.text);
    for (size_t at = 0; at < saved.size; at += strlen(saved.data + at) + 1)
        if (strchr(saved.data + at, ' '))
            paths_append(&leftovers->taken, saved.data + at);
    leftovers->is_loaded = true;
    free(saved.data);
    free(path);
}

void leftovers_save(struct leftovers *leftovers, const struct capture_settings *capture)
{
    if (!leftovers->is_unsaved && !leftovers->earlier_lists.count)
        return;
    char *path = place_hidden(capture->path, SAVED_ENDING);
    struct bytes saved;
    FILE *out = must(open_memstream(&saved.data, &saved.size));
    for (size_t i = 0; i < leftovers->taken.count; i++)
        fwrite(leftovers->taken.items[i], 1, strlen(leftovers->taken.items[i]) + 1, out);
    fclose(out);
    /* After a failure, as on a full disk, the next round tries again. */
    leftovers->is_unsaved = saved.size
                                ? file_replace(path, saved.data, saved.size, &(struct error){0})
                                : unlink(path) && errno != ENOENT;
    for (size_t i = 0; !leftovers->is_unsaved && i < leftovers->earlier_lists.count; i++)
        if (!file_is_same(leftovers->earlier_lists.items[i], path))
            unlink(leftovers->earlier_lists.items[i]);
    if (!leftovers->is_unsaved)
        paths_clear(&leftovers->earlier_lists);
    free(saved.data);
    free(path);
}

static void take_offered(struct leftovers *leftovers, const struct capture_settings *capture)
{
    pthread_mutex_lock(&leftovers->lock);
    struct paths offered = leftovers->offered;
    leftovers->offered = (struct paths){0};
    paths_add_all(&leftovers->earlier_lists, &leftovers->offering_lists);
    paths_clear(&leftovers->offering_lists);
    pthread_mutex_unlock(&leftovers->lock);
    size_t before = leftovers->taken.count;
    for (size_t i = 0; i < offered.count; i++)
        if (!pattern_claims(capture, leftover_path(offered.items[i])))
            paths_add(&leftovers->taken, offered.items[i]);
    paths_clear(&offered);
    if (leftovers->taken.count == before)
        return;
    leftovers->is_unsaved = true;
    log_info("capture \"%s\" goes on uploading %zu files of its earlier path, such as %s",
             capture->name, leftovers->taken.count - before,
             leftover_path(leftovers->taken.items[before]));
}

static bool is_same_file(const char *entry, const char *other)
{
    return other && strncmp(entry, other, (size_t)(leftover_path(entry) - entry)) == 0;
}

/* A capture that takes its name moves it aside, within its folder. Returns its
 * entry there, which the caller frees, or NULL. */
static char *find_moved(const char *entry, uint64_t *size_bytes)
{
    char *folder = file_folder_of(leftover_path(entry));
    DIR *names = opendir(folder);
    uint64_t inode = strtoull(entry, NULL, 10);
    char *found = NULL;
    for (const struct dirent *name; names && !found && (name = readdir(names));) {
        if (name->d_ino != inode)
            continue;
        char *path = file_join(folder, name->d_name);
        char *other = entry_of(path, size_bytes);
        found = is_same_file(entry, other) ? text_copy(other) : NULL;
        free(other);
        free(path);
    }
    if (names)
        closedir(names);
    free(folder);
    return found;
}

static void list_one(struct leftovers *leftovers, const struct capture_settings *capture,
                     const char *entry, struct listing *listing)
{
    uint64_t size_bytes = 0;
    char *present = entry_of(leftover_path(entry), &size_bytes);
    /* One on a disk that does not answer now is kept for later. */
    if (!present && errno != ENOENT) {
        paths_append(&leftovers->taken, entry);
        return;
    }
    if (!is_same_file(entry, present)) {
        free(present);
        present = find_moved(entry, &size_bytes);
        leftovers->is_unsaved = true;
    }
    const char *path = present ? leftover_path(present) : NULL;
    if (!path) {
        log_warning("%s was waiting for upload, and has been removed", leftover_path(entry));
    } else if (!(index_flags(path) & INDEX_UPLOADED) && !pattern_claims(capture, path)) {
        paths_append(&leftovers->taken, present);
        listing->files[listing->count++] =
            (struct listed){text_copy(path), .size_bytes = size_bytes, .is_certain = true};
    }
    free(present);
}

void leftovers_list(struct leftovers *leftovers, const struct capture_settings *capture,
                    struct listing *listing)
{
    if (!leftovers->is_loaded)
        load(leftovers, capture);
    take_offered(leftovers, capture);
    struct paths earlier = leftovers->taken;
    leftovers->taken = (struct paths){0};
    listing->files = must(
        reallocarray(listing->files, listing->count + earlier.count + 1, sizeof *listing->files));
    for (size_t i = 0; i < earlier.count; i++)
        list_one(leftovers, capture, earlier.items[i], listing);
    leftovers->is_unsaved |= leftovers->taken.count != earlier.count;
    paths_clear(&earlier);
}

void leftovers_clear(struct leftovers *leftovers)
{
    paths_clear(&leftovers->offered);
    paths_clear(&leftovers->offering_lists);
    paths_clear(&leftovers->taken);
    paths_clear(&leftovers->earlier_lists);
}
