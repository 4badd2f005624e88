#include "capture/upload/upload.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/log.h"
#include "capture/index/index.h"
#include "capture/index/rebuild.h"
#include "capture/upload/manifest.h"
#include "capture/upload/object_name.h"
#include "s3/put.h"

#define ATTEMPTS 8
/* The name under which a file's upload was last begun. */
#define SENSOR_ATTRIBUTE "user.gpucap.sensor"

struct upload {
    struct s3_client *client;
    const char *sensor;
    const char *path;
    int fd;
    struct stat status;
    struct index *index;
    struct manifest manifest;
    char earlier_sensor[SENSOR_MOST_BYTES + 1];
    LIST_ENTRY(upload) link;
};

/* After a reload, two uploaders may have the same files. */
static pthread_mutex_t claims_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, upload) claims;

static bool try_to_claim(struct upload *upload)
{
    pthread_mutex_lock(&claims_lock);
    struct upload *other = LIST_FIRST(&claims);
    while (other && (other->status.st_ino != upload->status.st_ino ||
                     other->status.st_dev != upload->status.st_dev))
        other = LIST_NEXT(other, link);
    if (!other)
        LIST_INSERT_HEAD(&claims, upload, link);
    pthread_mutex_unlock(&claims_lock);
    return !other;
}

static void release(struct upload *upload)
{
    pthread_mutex_lock(&claims_lock);
    LIST_REMOVE(upload, link);
    pthread_mutex_unlock(&claims_lock);
}

static bool open_index(struct upload *upload)
{
    index_free(upload->index);
    upload->index = index_open(upload->path, true);
    return upload->index && index_suits_tunnels(upload->index) &&
           index_is_current(upload->index, upload->fd, (uint64_t)upload->status.st_size);
}

/* A file that a crash has left has no times yet. One that is no capture any more gets none. */
static int prepare_index(struct upload *upload, struct error *error)
{
    if (open_index(upload) && upload->index->header.last_ns != UINT64_MAX)
        return 0;
    if (index_rebuild(upload->path, error) == 0 && open_index(upload))
        return 0;
    struct index *blank =
        index_create(upload->path, upload->fd, index_flags(upload->path) & INDEX_OWNER);
    if (blank) {
        index_cover(blank, 0, UINT64_MAX);
        index_complete(blank, upload->fd);
    }
    index_free(blank);
    return open_index(upload) ? 0 : fail_errno(error, "cannot write its index");
}

/* Returns as s3_put does. It frees the key. */
static int put(struct s3_client *client, const char *sensor, char *key,
               const struct s3_content *content, struct error *error)
{
    char *whole = text_format("%s/%s", sensor, key);
    int result = s3_put(client, whole, content, error);
    free(whole);
    free(key);
    return result;
}

/* The caller frees it. */
static char *folder_of(const struct upload *upload, unsigned attempt)
{
    const struct index_header *header = &upload->index->header;
    bool is_empty = header->first_ns > header->last_ns;
    uint64_t changed_ns = (uint64_t)MAX(upload->status.st_mtim.tv_sec, 0) * SECOND;
    return object_folder(is_empty ? changed_ns : header->first_ns,
                         is_empty ? changed_ns : header->last_ns,
                         (uint32_t)manifest_id(&upload->manifest), attempt);
}

static int put_empty(struct s3_client *client, const char *sensor, char *key, const char *kind,
                     struct error *error)
{
    return put(client, sensor, key, &(struct s3_content){-1, .id = kind}, error) < 0 ? -1 : 0;
}

static void note_sensor(const struct upload *upload)
{
    fsetxattr(upload->fd, SENSOR_ATTRIBUTE, upload->sensor, strlen(upload->sensor), 0);
}

/* A file that reached the store just before the sensor was renamed is finished under the old name.
 * Under both, a search would give its packets twice. A store that will not tell may have refused
 * the credentials, so the old name stays on the file until the store has taken it. */
static int choose_sensor(struct upload *upload, const struct s3_content *file, struct error *error)
{
    char *earlier = upload->earlier_sensor;
    int found = 0;
    bool is_hidden = false;
    if (fgetxattr(upload->fd, SENSOR_ATTRIBUTE, earlier, SENSOR_MOST_BYTES) > 0 &&
        strcmp(earlier, upload->sensor) != 0 && sensor_check(earlier, error) == 0) {
        char *folder = folder_of(upload, 0);
        char *key = object_key(folder, upload->path, false);
        char *whole = text_format("%s/%s", earlier, key);
        found = s3_has(upload->client, whole, file, &is_hidden, error);
        free(whole);
        free(key);
        free(folder);
    }
    if (found)
        upload->sensor = earlier;
    else if (!is_hidden)
        note_sensor(upload);
    return MIN(found, 0);
}

/* The file, its index and their receipt, in that order, so that each shows the loss of those
 * before. Returns as s3_put does for the file. */
static int put_in_folder(const struct upload *upload, const char *folder,
                         const struct s3_content *file, const struct s3_content *index,
                         struct error *error)
{
    struct s3_client *client = upload->client;
    int result = put(client, upload->sensor, object_key(folder, upload->path, false), file, error);
    if (result <= 0)
        return result;
    note_sensor(upload);
    if (put(client, upload->sensor, object_key(folder, upload->path, true), index, error) < 0 ||
        put_empty(client, upload->sensor, object_receipt_key(folder), "receipt", error))
        return -1;
    return result;
}

static int put_all(struct upload *upload, struct error *error)
{
    char id[32];
    snprintf(id, sizeof id, "%016" PRIx64, manifest_id(&upload->manifest));
    struct s3_content file = {upload->fd, upload->manifest.size_bytes, .id = id};
    struct s3_content index = {upload->index->fd, (uint64_t)lseek(upload->index->fd, 0, SEEK_END),
                               .id = id};
    if (choose_sensor(upload, &file, error))
        return -1;
    int result = manifest_encode(&upload->manifest, index.fd, index.file_bytes, &index.rest, error);
    for (unsigned attempt = 0; result == 0 && attempt < ATTEMPTS; attempt++) {
        char *folder = folder_of(upload, attempt);
        result = put_in_folder(upload, folder, &file, &index, error);
        free(folder);
    }
    free(index.rest.data);
    return result ? result : fail(error, "other objects have all the keys that it could take");
}

static int mark(struct upload *upload, struct error *error)
{
    return index_set_flags(upload->index, upload->index->header.flags | INDEX_UPLOADED)
               ? 0
               : fail_errno(error, "cannot write its index");
}

/* Returns as upload_file does. Its name may have passed to a new file since it was listed. */
static int send_claimed(struct upload *upload, struct error *error)
{
    const struct s3 *s3 = s3_of(upload->client);
    if (file_is_locked(upload->path) || !file_is_open_as(upload->path, upload->fd) ||
        (index_flags(upload->path) & (INDEX_OPEN | INDEX_UPLOADED)))
        return 0;
    if (prepare_index(upload, error) ||
        manifest_make(&upload->manifest, upload->fd, (uint64_t)upload->status.st_size,
                      s3->is_cancelled, s3->context, error) ||
        put_all(upload, error) < 0 || mark(upload, error))
        return -1;
    /* The writer has kept it out of the cache. */
    posix_fadvise(upload->fd, 0, 0, POSIX_FADV_DONTNEED);
    return 1;
}

static int send_in_turn(struct upload *upload, struct error *error)
{
    const struct s3 *s3 = s3_of(upload->client);
    if (fstat(upload->fd, &upload->status))
        return fail_errno(error, "cannot open it");
    for (; !try_to_claim(upload); clock_sleep(20 * MS))
        if (s3->is_cancelled(s3->context))
            return fail(error, "interrupted");
    int result = send_claimed(upload, error);
    release(upload);
    return result;
}

int upload_file(struct s3_client *client, const char *sensor, const char *path, struct error *error)
{
    struct upload upload = {client, sensor, path, .fd = open(path, O_RDONLY | O_CLOEXEC)};
    if (upload.fd < 0)
        return errno == ENOENT ? 0 : fail_errno(error, "cannot open it");
    int result = send_in_turn(&upload, error);
    free(upload.manifest.checks);
    index_free(upload.index);
    close(upload.fd);
    return result;
}

int upload_loss(struct s3_client *client, const char *sensor, const struct loss_period *period,
                struct error *error)
{
    return put_empty(client, sensor, object_loss_key(period), "loss", error);
}
