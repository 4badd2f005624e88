#include "capture/store/listing.h"

#include <errno.h>
#include <glob.h>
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

static bool has_original(const char *path)
{
    char *original = must(strndup(path, (size_t)(strrchr(path, '.') - path)));
    bool has = access(original, F_OK) == 0;
    free(original);
    return has;
}

static uint64_t index_size(const char *capture_path)
{
    struct stat status;
    char *path = index_path(capture_path);
    uint64_t size = stat(path, &status) ? 0 : (uint64_t)status.st_size;
    free(path);
    return size;
}

static int list_folder(struct listing *listing, const struct capture_settings *capture,
                       size_t folder, struct error *error)
{
    struct matcher matcher;
    glob_t found = {0};
    make_matcher(&matcher, capture, folder);
    search_error = error;
    search_failed = false;
    must(glob(matcher.glob, GLOB_NOSORT, note_unreadable, &found) == GLOB_NOSPACE ? NULL : &found);
    listing->files = must(
        reallocarray(listing->files, listing->count + found.gl_pathc + 1, sizeof *listing->files));
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        struct name_facts facts;
        struct stat status;
        if (!matcher_reads(&matcher, path, &facts) || stat(path, &status) ||
            !S_ISREG(status.st_mode))
            continue;
        uint64_t index_bytes = index_size(path);
        listing->files[listing->count++] =
            (struct listed){text_copy(path),
                            facts.sequence,
                            (uint64_t)status.st_size,
                            index_bytes,
                            status.st_mtim,
                            status.st_ino,
                            folder,
                            facts.aside,
                            facts.repacked,
                            facts.repacked && has_original(path),
                            .is_certain = facts.sequence || facts.aside || index_bytes ||
                                          (facts.repacked && capture->post_rotate.count)};
    }
    globfree(&found);
    matcher_clear(&matcher);
    return search_failed ? -1 : 0;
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

int listing_make(struct listing *listing, const struct capture_settings *capture,
                 struct error *error)
{
    int result = 0;
    bool rotates = capture_rotates(capture);
    *listing = (struct listing){0};
    for (size_t folder = 0; folder < capture_path_count(capture); folder++)
        result |= list_folder(listing, capture, folder, error);
    if (listing->count)
        qsort_r(listing->files, listing->count, sizeof *listing->files, compare_ages, &rotates);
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
                errno == ENOENT)
                unlink(index);
            free(path);
        }
        globfree(&found);
        free(wanted);
        matcher_clear(&matcher);
    }
}
