#include "capture/store/listing.h"

#include <errno.h>
#include <glob.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "capture/index/index.h"
#include "config/pattern.h"

/* Files are moved aside where they really are, so a path that is a link stands for its target. */
static void make_matcher(struct matcher *matcher, const struct capture_settings *capture,
                         size_t folder)
{
    const char *pattern = capture_path(capture, folder);
    struct stat status;
    bool is_link =
        !capture_rotates(capture) && lstat(pattern, &status) == 0 && S_ISLNK(status.st_mode);
    char *real = is_link ? realpath(pattern, NULL) : NULL;
    char *escaped = real ? pattern_escape(real) : NULL;
    matcher_init(matcher, escaped ? escaped : pattern, capture->post_rotate.count);
    free(escaped);
    free(real);
}

/* glob passes no context to its handler. */
static __thread struct error *search_error;
static __thread bool search_failed;

static int note_unreadable(const char *path, int cause)
{
    errno = cause;
    if (cause != ENOENT && cause != ENOTDIR)
        search_failed = fail_errno(search_error, "cannot list %s", path);
    return 0;
}

static uint64_t index_size(const char *capture_path)
{
    struct stat status;
    char *path = index_path(capture_path);
    uint64_t size = stat(path, &status) ? 0 : (uint64_t)status.st_size;
    free(path);
    return size;
}

static int compare_texts(const void *one, const void *other)
{
    return strcmp(*(char *const *)one, *(char *const *)other);
}

/* Adds the files by their names alone, which it searches for so many times. */
static int add_names(struct listing *listing, const struct capture_settings *capture, size_t folder,
                     int searches, struct error *error)
{
    struct matcher matcher;
    glob_t found = {0};
    make_matcher(&matcher, capture, folder);
    search_error = error;
    search_failed = false;
    for (int i = 0; i < searches; i++) {
        int result =
            glob(matcher.glob, GLOB_NOSORT | (i ? GLOB_APPEND : 0), note_unreadable, &found);
        must(result == GLOB_NOSPACE ? NULL : &found);
    }
    char **paths = found.gl_pathv;
    if (found.gl_pathc)
        qsort(paths, found.gl_pathc, sizeof *paths, compare_texts);
    listing->files = must(
        reallocarray(listing->files, listing->count + found.gl_pathc + 1, sizeof *listing->files));
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct name_facts facts;
        if ((!i || strcmp(paths[i], paths[i - 1]) != 0) &&
            matcher_reads(&matcher, paths[i], &facts))
            listing->files[listing->count++] =
                (struct listed){text_copy(paths[i]), facts.sequence, .folder = folder,
                                .is_aside = facts.aside, .is_repacked = facts.repacked};
    }
    globfree(&found);
    matcher_clear(&matcher);
    return search_failed ? -1 : 0;
}

static int add_all_names(struct listing *listing, const struct capture_settings *capture,
                         int searches, struct error *error)
{
    /* Names are bytes, and are matched sooner as such. */
    locale_t plain = must(newlocale(LC_ALL_MASK, "C", NULL));
    locale_t usual = uselocale(plain);
    int result = 0;
    for (size_t folder = 0; folder < capture_path_count(capture); folder++)
        result |= add_names(listing, capture, folder, searches, error);
    uselocale(usual);
    freelocale(plain);
    return result;
}

/* Returns whether it is an ordinary file. */
static bool measure(struct listed *file)
{
    struct stat status;
    if (stat(file->path, &status) || !S_ISREG(status.st_mode))
        return false;
    file->size_bytes = (uint64_t)status.st_size;
    file->changed = status.st_mtim;
    file->touched = status.st_ctim;
    file->inode = status.st_ino;
    return true;
}

static bool describe(const struct capture_settings *capture, struct listed *file)
{
    if (!measure(file))
        return false;
    char *original = listing_original(file);
    file->is_copy = file->is_repacked && access(original, F_OK) == 0;
    free(original);
    file->index_bytes = index_size(file->path);
    file->is_certain = file->sequence || file->is_aside || file->index_bytes ||
                       (file->is_repacked && capture->post_rotate.count);
    return true;
}

static void drop_ending(struct listed *file)
{
    if (file->is_repacked)
        *strrchr(file->path, '.') = '\0';
    file->is_repacked = false;
}

/* A command removes the original only once the repacked file is whole, so that is tried first. */
bool listing_locate(const struct capture_settings *capture, struct listed *file)
{
    drop_ending(file);
    bool is_found = measure(file);
    for (const char *const *ending = pattern_repackings; *ending && !is_found; ending++) {
        if (!capture->post_rotate.count && strcmp(*ending, ".zst") == 0)
            continue;
        drop_ending(file);
        char *path = text_format("%s%s", file->path, *ending);
        free(file->path);
        file->path = path;
        file->is_repacked = true;
        is_found = measure(file);
    }
    return is_found;
}

#define ORDER(one, other) (((one) > (other)) - ((one) < (other)))

/* Numbers come before times, which a step of the clock would upset. Files from when the capture had
 * the other kind of name are older. */
static int compare_ages(const void *first, const void *second, void *rotates)
{
    const struct listed *one = first;
    const struct listed *other = second;
    uint64_t shift = *(const bool *)rotates ? 0 : 1;
    int order = ORDER(one->sequence - shift, other->sequence - shift);
    order = order ? order : ORDER(one->changed.tv_sec, other->changed.tv_sec);
    order = order ? order : ORDER(one->changed.tv_nsec, other->changed.tv_nsec);
    order = order ? order : other->is_aside - one->is_aside;
    return order ? order : strverscmp(one->path, other->path);
}

/* Keeps the files that `look` finds, oldest first. */
static void sort_found(struct listing *listing, const struct capture_settings *capture,
                       bool (*look)(const struct capture_settings *, struct listed *))
{
    bool rotates = capture_rotates(capture);
    size_t count = 0;
    for (struct listed *file = listing->files; file < listing->files + listing->count; file++) {
        if (file->path && look(capture, file))
            listing->files[count++] = *file;
        else
            free(file->path);
    }
    if ((listing->count = count))
        qsort_r(listing->files, count, sizeof *listing->files, compare_ages, &rotates);
}

int listing_make(struct listing *listing, const struct capture_settings *capture,
                 struct error *error)
{
    *listing = (struct listing){0};
    int result = add_all_names(listing, capture, 1, error);
    sort_found(listing, capture, describe);
    return result;
}

static int compare_paths(const void *one, const void *other)
{
    return strcmp(((const struct listed *)one)->path, ((const struct listed *)other)->path);
}

int listing_make_for_reading(struct listing *listing, const struct capture_settings *capture,
                             struct error *error)
{
    *listing = (struct listing){0};
    /* A search can miss both names of a file that is repacked meanwhile, but not twice. */
    int result = add_all_names(listing, capture, 2, error);
    for (size_t i = 0; i < listing->count; i++)
        drop_ending(&listing->files[i]);
    qsort(listing->files, listing->count, sizeof *listing->files, compare_paths);
    for (size_t i = 0; i + 1 < listing->count; i++) {
        if (compare_paths(&listing->files[i], &listing->files[i + 1]))
            continue;
        free(listing->files[i].path);
        listing->files[i].path = NULL;
    }
    sort_found(listing, capture, listing_locate);
    return result;
}

void listing_clear(struct listing *listing)
{
    while (listing->count)
        free(listing->files[--listing->count].path);
    free(listing->files);
    listing->files = NULL;
}

char *listing_original(const struct listed *file)
{
    const char *end = strrchr(file->path, file->is_repacked ? '.' : '\0');
    return must(strndup(file->path, (size_t)(end - file->path)));
}

int listing_remove(const struct capture_settings *capture, const struct listed *file,
                   struct error *error)
{
    char *index = index_path(file->path);
    int result = unlink(file->path) && errno != ENOENT
                     ? fail_errno(error, "cannot delete %s", file->path)
                     : 0;
    if (result == 0)
        unlink(index);
    free(index);
    const char *pattern = capture_path(capture, file->folder);
    char *folder = text_copy(file->path);
    for (char *slash; strchr(pattern, '%') && (slash = strrchr(folder, '/')) &&
                      (size_t)(slash - folder) > pattern_fixed_length(pattern);) {
        *slash = '\0';
        if (rmdir(folder))
            break;
    }
    free(folder);
    return result;
}

void listing_remove_orphans(const struct capture_settings *capture)
{
    for (size_t folder = 0; folder < capture_path_count(capture); folder++) {
        struct matcher matcher;
        glob_t found = {0};
        make_matcher(&matcher, capture, folder);
        const char *name = basename(matcher.glob);
        char *wanted = text_format("%.*s.%s.idx", (int)(name - matcher.glob), matcher.glob, name);
        glob(wanted, GLOB_NOSORT, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++) {
            const char *index = found.gl_pathv[i];
            name = basename(index);
            char *path = text_format("%.*s%.*s", (int)(name - index), index,
                                     (int)(strlen(name) - strlen("..idx")), name + 1);
            if (matcher_reads(&matcher, path, &(struct name_facts){0}) && access(path, F_OK) &&
                errno == ENOENT && !file_is_locked(index))
                unlink(index);
            free(path);
        }
        globfree(&found);
        free(wanted);
        matcher_clear(&matcher);
    }
}
