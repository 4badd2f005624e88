#include "capture/upload/path_record.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/index/index.h"
#include "capture/store/place.h"
#include "config/pattern.h"

#define HEADER "gpucap path 1 since "
#define HAS_COMMAND " post_rotate"
#define HAS_STRIPES " stripes"
#define MOST_BYTES (64 * KIB)

static const char *absolute_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value == '/' ? value : NULL;
}

/* The caller frees it. */
static char *records_folder(void)
{
    const char *given = absolute_variable("STATE_DIRECTORY");
    if (given) /* systemd may give several */
        return text_format("%.*s/.upload-paths", (int)strcspn(given, ":"), given);
    if ((given = absolute_variable("XDG_STATE_HOME")))
        return text_format("%s/gpucap/.upload-paths", given);
    struct passwd entry;
    struct passwd *user = NULL;
    char room[4 * KIB];
    if (!(given = absolute_variable("HOME")))
        getpwuid_r(geteuid(), &entry, room, sizeof room, &user);
    if (user)
        given = user->pw_dir;
    return text_format("%s/.local/state/gpucap/.upload-paths", given ? given : "");
}

int path_records_prepare(struct error *error)
{
    char *folder = records_folder();
    for (char *slash = folder; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(folder, PLACE_FOLDER_MODE);
        *slash = '/';
    }
    /* A full disk must not keep the uploads from starting. */
    bool is_usable = mkdir(folder, PLACE_FOLDER_MODE) == 0 || errno == ENOSPC || errno == EDQUOT ||
                     (errno == EEXIST && access(folder, W_OK | X_OK) == 0);
    int result = is_usable
                     ? 0
                     : fail(error,
                            "upload keeps a note of its paths in %s, which cannot be written: "
                            "%m; set STATE_DIRECTORY to a folder that can",
                            folder);
    free(folder);
    return result;
}

/* Only the time differs from what a record of that name had, so it is whole at every moment. */
static FILE *hold(const char *file, struct bytes facts)
{
    int fd = open(file, O_WRONLY | O_CREAT | O_CLOEXEC, PLACE_FILE_MODE);
    if (fd < 0)
        return NULL;
    FILE *held = must(fdopen(fd, "w"));
    flock(fd, LOCK_SH);
    if (fprintf(held, HEADER "%020" PRIu64, clock_read(CLOCK_REALTIME)) > 0 &&
        fwrite(facts.data, facts.size, 1, held) == 1 && fflush(held) == 0 && fsync(fd) == 0)
        return held;
    int cause = errno;
    fclose(held);
    errno = cause;
    return NULL;
}

/* A child that a reload has forked may have the descriptor. */
static void release(FILE **held)
{
    if (!*held)
        return;
    flock(fileno(*held), LOCK_UN);
    fclose(*held);
    *held = NULL;
}

static int hold_path(FILE **held, const struct capture_settings *capture, size_t number,
                     struct error *error)
{
    char *folder = records_folder();
    char *pattern = pattern_absolute(capture_path(capture, number));
    struct bytes facts;
    FILE *out = must(open_memstream(&facts.data, &facts.size));
    fprintf(out, "%s%s%c", capture->post_rotate.count ? HAS_COMMAND : "",
            capture->stripes > 1 ? HAS_STRIPES : "", 0);
    const char *texts[] = {capture->name, pattern, capture->settings_path, capture->upload,
                           capture->sensor};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        fprintf(out, "%s%c", texts[i], 0);
    fclose(out);
    char *file = text_format("%s/%016" PRIx64, folder,
                             index_fingerprint((const uint8_t *)facts.data, facts.size));
    int result = 0;
    if (*held && file_is_open_as(file, fileno(*held))) {
        futimens(fileno(*held), NULL);
    } else {
        release(held);
        result = path_records_prepare(error);
        if (result == 0 && !(*held = hold(file, facts)))
            result = fail_errno(error, "cannot write %s", file);
    }
    free(file);
    free(facts.data);
    free(pattern);
    free(folder);
    return result;
}

int path_records_hold(struct held_paths *held, const struct capture_settings *capture,
                      struct error *error)
{
    int result = 0;
    for (size_t i = 0; i < capture_path_count(capture); i++)
        result |= hold_path(&held->files[i], capture, i, error);
    return result;
}

void path_records_release(struct held_paths *held)
{
    for (size_t i = 0; i < MAX_FOLDERS; i++)
        release(&held->files[i]);
}

/* Returns whether nobody holds it. */
static bool look_at_lock(const char *file, bool removes)
{
    /* Or one uploader would take another's look for a hold. */
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&turn);
    FILE *own = fopen(file, "r+e");
    bool is_free = own && !(flock(fileno(own), LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK);
    if (is_free && removes)
        unlink(file);
    release(&own);
    pthread_mutex_unlock(&turn);
    return is_free;
}

struct paths path_records_find(void)
{
    struct paths files = {0};
    char *folder = records_folder();
    DIR *names = opendir(folder);
    for (const struct dirent *name; names && (name = readdir(names));) {
        char *file = file_join(folder, name->d_name);
        if (*name->d_name != '.' && look_at_lock(file, false))
            paths_append(&files, file);
        free(file);
    }
    if (names)
        closedir(names);
    free(folder);
    return files;
}

bool path_record_read(struct path_record *record, const char *file)
{
    struct bytes saved = {0};
    struct stat status;
    if (stat(file, &status) || file_read(file, MOST_BYTES, &saved, &(struct error){0}))
        return false;
    const char *texts[6];
    size_t at = 0;
    size_t count = 0;
    for (; count < COUNT_OF(texts) && at < saved.size; at += strlen(saved.data + at) + 1)
        texts[count++] = saved.data + at;
    bool is_whole = count == COUNT_OF(texts) && at == saved.size &&
                    strncmp(saved.data, HEADER, strlen(HEADER)) == 0;
    if (is_whole)
        *record = (struct path_record){
            text_copy(file),
            text_copy(texts[1]),
            text_copy(texts[2]),
            text_copy(texts[3]),
            text_copy(texts[4]),
            text_copy(texts[5]),
            .since_ns = strtoull(texts[0] + strlen(HEADER), NULL, 10),
            .until_ns =
                (uint64_t)MAX(status.st_mtim.tv_sec, 0) * SECOND + (uint64_t)status.st_mtim.tv_nsec,
            .has_command = strstr(texts[0], HAS_COMMAND),
            .has_stripes = strstr(texts[0], HAS_STRIPES),
        };
    free(saved.data);
    return is_whole;
}

void path_record_clear(struct path_record *record)
{
    free(record->file);
    free(record->capture_name);
    free(record->pattern);
    free(record->settings_path);
    free(record->upload);
    free(record->sensor);
}

void path_record_remove(const char *file)
{
    look_at_lock(file, true);
}
