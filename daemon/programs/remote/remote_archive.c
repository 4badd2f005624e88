#include "programs/remote/remote_archive.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/log.h"
#include "base/signals.h"
#include "capture/index/index.h"
#include "programs/remote/fetcher.h"
#include "programs/remote/progress.h"
#include "s3/parallel.h"

#define INDEX_PIECE_BYTES (8 * MIB)
/* A larger index is held in a temporary file. */
#define INDEX_MEMORY_MOST_BYTES (32 * MIB)

struct remote_archive {
    struct archive archive;
    struct s3 s3;
    const struct paths *names;
    struct inventory inventory;
    struct remote_file *remote_files; /* one for each input file, in time order */
    enum trouble {
        TROUBLE_NONE,
        TROUBLE_INDEX, /* these two have been reported */
        TROUBLE_FILE,
    } * troubles;
    size_t unindexed_count;
    size_t unsure_count; /* of those, whose tunnel ports are needed and not known */
    struct fetcher *fetcher;

    /* While it plans. */
    const struct wish *wish;
    atomic_size_t planned;
};

static struct remote_archive *remote_of(struct archive *archive)
{
    return CONTAINER_OF(archive, struct remote_archive, archive);
}

static bool is_cancelled(void *context)
{
    (void)context;
    return signals_stop_requested();
}

/* Returns a descriptor. */
static int download_index(struct s3_client *client, const struct object *object,
                          struct error *error)
{
    int fd = object->index_bytes <= INDEX_MEMORY_MOST_BYTES
                 ? memfd_create("index", MFD_CLOEXEC)
                 : open(file_temporary_folder(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    int result = fd < 0 ? fail_errno(error, "cannot make a temporary file") : 0;
    for (uint64_t at = 0; at < object->index_bytes && result == 0; at += INDEX_PIECE_BYTES) {
        struct s3_reply reply;
        result = s3_ask(
            client,
            &(struct s3_request){"GET", object->index_key, .offset = at,
                                 .size_bytes = MIN(INDEX_PIECE_BYTES, object->index_bytes - at)},
            &reply, error);
        if (result == 0 && !fd_write_all(fd, reply.body.data, reply.body.size))
            result = fail_errno(error, "cannot write a temporary file");
        free(reply.body.data);
    }
    if (result && fd >= 0)
        close(fd);
    return result ? -1 : fd;
}

/* NULL on failure. */
static struct index *load_index(struct s3_client *client, struct remote_file *file,
                                struct error *error)
{
    const struct object *object = file->object;
    int fd =
        object->index_key ? download_index(client, object, error) : fail(error, "it is missing");
    if (fd < 0)
        return NULL;
    struct index *index = index_adopt(fd);
    if (index && manifest_decode(&file->manifest, fd, object->index_bytes) &&
        (uint32_t)manifest_id(&file->manifest) == object->name.id)
        return index;
    index_free(index);
    fail(error, "it is damaged, or of a later version");
    return NULL;
}

static void forget_plan(struct input_file *input_file, struct remote_file *file)
{
    free((void *)input_file->ranges);
    free(file->manifest.checks);
    *input_file = (struct input_file){input_file->path, .remote = &file->remote};
    file->manifest = (struct manifest){0};
}

/* Returns the index, or NULL if the file is to be read whole or has failed. */
static struct index *examine(struct remote_archive *remote, struct s3_client *client, size_t number)
{
    struct remote_file *file = &remote->remote_files[number];
    const struct object *object = file->object;
    const char *url = remote->archive.files[number].path;
    enum trouble *trouble = &remote->troubles[number];
    struct error error;
    struct index *index = *trouble ? NULL : load_index(client, file, &error);
    if (!index && !*trouble && !signals_stop_requested()) {
        if (object->has_expired_index)
            log_warning("all of %s is read, since its index has just expired", url);
        else
            log_error("all of %s is read, for want of its index: %s", url, error.text);
        *trouble = TROUBLE_INDEX;
    }
    if (index && file->manifest.size_bytes != object->size_bytes) {
        log_error("%s is damaged: it has %" PRIu64 " bytes, and had %" PRIu64
                  " when it was uploaded",
                  url, object->size_bytes, file->manifest.size_bytes);
        *trouble = TROUBLE_FILE;
    }
    return index;
}

static bool plan_object(void *context, struct s3_client *client, size_t number)
{
    struct remote_archive *remote = context;
    struct remote_file *file = &remote->remote_files[number];
    struct input_file *input_file = &remote->archive.files[number];
    uint64_t size_bytes = file->object->size_bytes;
    forget_plan(input_file, file);
    struct index *index = examine(remote, client, number);
    if (!(file->has_checks = index != NULL)) {
        forget_plan(input_file, file);
        file->manifest.size_bytes = size_bytes;
        file->manifest.checks =
            must(calloc(manifest_block_count(size_bytes) + 1, sizeof(uint64_t)));
    }
    file->remote.tunnel_ports = file->manifest.tunnel_ports;
    if (remote->troubles[number] == TROUBLE_FILE ||
        !plan_remote(remote->wish, index, size_bytes, file->manifest.has_checksum, input_file))
        forget_plan(input_file, file);
    index_free(index);
    remote->planned++;
    return !signals_stop_requested();
}

static void tick(void *context)
{
    const struct remote_archive *remote = context;
    progress_show("indexes read", remote->planned, remote->archive.file_count);
}

static int compare_times(const void *first, const void *second)
{
    const struct remote_file *one = first;
    const struct remote_file *other = second;
    uint64_t one_ns = one->remote.first_ns;
    uint64_t other_ns = other->remote.first_ns;
    int order = (one_ns > other_ns) - (one_ns < other_ns);
    order = order ? order : strcmp(one->remote.sensor, other->remote.sensor);
    /* Packets of the same time keep their order from file to file. */
    return order || !one->object->key || !other->object->key
               ? order
               : strverscmp(basename(one->object->key), basename(other->object->key));
}

static void describe(struct remote_archive *remote, size_t number)
{
    const struct object *object = remote->remote_files[number].object;
    char *key = text_copy(object->key ? object->key : object->index_key);
    if (!object->key) {
        char *name = basename(key);
        memmove(name, name + 1, strlen(name));
        *(strchr(name, '.') ? strrchr(name, '.') : name) = '\0';
    }
    const char *url = remote->archive.files[number].path = s3_url(&remote->s3, key);
    remote->archive.total_bytes += object->size_bytes;
    if (!object->key) {
        log_error("%s is missing, though its index is there", url);
        remote->troubles[number] = TROUBLE_FILE;
    }
    free(key);
}

static void report_vanished(const struct remote_archive *remote, const struct sensor *sensor)
{
    for (size_t i = 0; i < sensor->vanished.count; i++) {
        char *url = s3_url(&remote->s3, sensor->vanished.items[i]);
        log_error("the file and the index in %s are missing, though their receipt is in "
                  "%s/" OBJECT_RECEIPT_FOLDER "; delete that too if they went on purpose",
                  url, sensor->name);
        free(url);
    }
}

static void list_files(struct remote_archive *remote)
{
    const struct inventory *inventory = &remote->inventory;
    size_t count = 0;
    for (size_t i = 0; i < inventory->sensor_count; i++) {
        count += inventory->sensors[i].object_count;
        report_vanished(remote, &inventory->sensors[i]);
    }
    remote->archive.files = must(calloc(count + 1, sizeof *remote->archive.files));
    remote->troubles = must(calloc(count + 1, sizeof *remote->troubles));
    struct remote_file *file = remote->remote_files = must(calloc(count + 1, sizeof *file));
    for (const struct sensor *sensor = inventory->sensors;
         sensor < inventory->sensors + inventory->sensor_count; sensor++)
        for (size_t i = 0; i < sensor->object_count; i++)
            *file++ =
                (struct remote_file){{.sensor = sensor->name, sensor->objects[i].name.first_ns},
                                     .object = &sensor->objects[i]};
    qsort(remote->remote_files, count, sizeof *file, compare_times);
    for (; remote->archive.file_count < count; remote->archive.file_count++)
        describe(remote, remote->archive.file_count);
}

static void stop_fetching(struct remote_archive *remote)
{
    fetcher_free(remote->fetcher);
    remote->fetcher = NULL;
}

/* From the nearest of its sensor's files that has an index. Returns whether there is one. */
static bool borrow_tunnel_ports(struct remote_archive *remote, size_t number)
{
    struct remote_file *file = &remote->remote_files[number];
    for (size_t step = 2; step < 2 * remote->archive.file_count; step++) {
        size_t near = step % 2 ? number + step / 2 : number - step / 2;
        if (near < remote->archive.file_count && remote->remote_files[near].has_checks &&
            remote->remote_files[near].remote.sensor == file->remote.sensor) {
            file->remote.tunnel_ports = remote->remote_files[near].remote.tunnel_ports;
            return true;
        }
    }
    return false;
}

static int plan(struct archive *archive, const struct wish *wish, struct error *error)
{
    struct remote_archive *remote = remote_of(archive);
    stop_fetching(remote);
    if (!archive->files) {
        if (inventory_make(&remote->inventory, &remote->s3, remote->names, wish->from_ns,
                           wish->to_ns, error))
            return -1;
        list_files(remote);
    }
    /* Queries are made as they are first asked for, which other threads must not do. */
    for (unsigned family = 0; wish->query_for && family < FAMILY_OTHER; family++)
        wish->query_for(wish->context, family);
    remote->wish = wish;
    remote->planned = 0;
    s3_run_tasks(&(struct s3_tasks){&remote->s3, archive->file_count, S3_THREADS_MOST, plan_object,
                                    tick, remote});
    archive->unreadable = 0;
    remote->unindexed_count = remote->unsure_count = 0;
    for (size_t i = 0; i < archive->file_count; i++) {
        archive->unreadable += remote->troubles[i] == TROUBLE_FILE;
        remote->unindexed_count += remote->troubles[i] == TROUBLE_INDEX &&
                                   !remote->remote_files[i].object->has_expired_index;
        if (remote->troubles[i] == TROUBLE_INDEX && (wish->flow_count || wish->inner))
            remote->unsure_count += !borrow_tunnel_ports(remote, i);
    }
    for (size_t i = 0; i < remote->inventory.sensor_count; i++)
        archive->unreadable +=
            remote->inventory.sensors[i].has_failed + remote->inventory.sensors[i].vanished.count;
    return signals_stop_requested() ? fail(error, "interrupted") : 0;
}

static void tell_losses(struct archive *archive, loss_listener *listener, void *context)
{
    const struct inventory *inventory = &remote_of(archive)->inventory;
    for (size_t i = 0; i < inventory->sensor_count; i++) {
        struct losses losses = {0};
        sensor_sum_losses(&inventory->sensors[i], &losses);
        listener(context, inventory->sensors[i].name, &losses);
    }
}

static void begin(struct archive *archive, bool only_firsts)
{
    struct remote_archive *remote = remote_of(archive);
    const struct input_file **files =
        must(calloc(archive->file_count + 1, sizeof(const struct input_file *)));
    size_t count = 0;
    for (const struct input_file *file = archive->files;
         file < archive->files + archive->file_count; file++)
        if (file->ranges && (file->may_have_firsts || !only_firsts))
            files[count++] = file;
    struct paths sampled = {0};
    for (size_t i = 0; i < count; i++)
        files[i]->remote->is_sample = paths_add(&sampled, files[i]->remote->sensor);
    paths_clear(&sampled);
    stop_fetching(remote);
    remote->fetcher = fetcher_start(&remote->s3, files, count);
    free(files);
}

static int conclude(struct archive *archive, uint64_t bytes_read, uint64_t written,
                    struct error *error)
{
    struct remote_archive *remote = remote_of(archive);
    (void)bytes_read;
    stop_fetching(remote);
    log_info("%" PRIu64 " packets written; fetched %" PRIu64
             " bytes, indexes included, to search %" PRIu64 " bytes in %zu files",
             written, (uint64_t)remote->s3.received_bytes, archive->total_bytes,
             archive->file_count);
    if (remote->unsure_count)
        return fail(error,
                    "the output may lack tunnelled packets, since no index tells the "
                    "tunnel_ports of %zu of the files",
                    remote->unsure_count);
    return remote->unindexed_count ? fail(error,
                                          "%zu of the files have no sound index; they were read "
                                          "whole, and nothing is left out for that",
                                          remote->unindexed_count)
                                   : 0;
}

static void free_archive(struct archive *archive)
{
    struct remote_archive *remote = remote_of(archive);
    stop_fetching(remote);
    for (size_t i = 0; i < archive->file_count; i++) {
        forget_plan(&archive->files[i], &remote->remote_files[i]);
        free((void *)archive->files[i].path);
    }
    inventory_clear(&remote->inventory);
    free(archive->files);
    free(remote->remote_files);
    free(remote->troubles);
    free(remote);
}

struct archive *remote_archive_open(const char *url, const struct paths *sensors,
                                    struct error *error)
{
    static const struct archive_ops ops = {plan, tell_losses, begin, conclude, free_archive};
    struct remote_archive *remote = allocate(sizeof *remote);
    remote->archive.ops = &ops;
    remote->names = sensors;
    remote->s3.is_cancelled = is_cancelled;
    if (bucket_parse(url, &remote->s3.place, error) == 0 && s3_check(error) == 0)
        return &remote->archive;
    free(remote);
    return NULL;
}
