#include "programs/remote/inventory.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "programs/remote/expiry.h"
#include "programs/remote/progress.h"
#include "s3/list.h"
#include "s3/parallel.h"

/* An index follows its file at once. */
#define INDEX_WAIT_NS (2 * SECOND)
#define INDEX_WAITS_MOST 64

struct survey {
    struct inventory *inventory;
    uint64_t from_ns;
    uint64_t to_ns;
    atomic_size_t done;
};

/* One sensor's. */
struct walk {
    const struct survey *survey;
    struct sensor *sensor;
    size_t skipped; /* its name and the slash */
    bool is_dated;  /* it ends at the first key that is too late */
    struct object *awaited;
    struct paths receipts; /* the folders that they are for */
};

static bool add_sensor(void *context, const char *key, uint64_t size_bytes)
{
    char *name = must(strndup(key, strcspn(key, "/")));
    (void)size_bytes;
    if (sensor_check(name, &(struct error){0}) == 0)
        paths_add(context, name);
    free(name);
    return true;
}

/* A file that was renamed between two tries is there twice, and is taken once. */
static void add_object(struct walk *walk, const char *key, uint64_t size_bytes,
                       struct object_name name)
{
    struct sensor *sensor = walk->sensor;
    struct object *last = sensor->object_count ? &sensor->objects[sensor->object_count - 1] : NULL;
    if (!last || strncmp(last->key ? last->key : last->index_key, key,
                         walk->skipped + name.folder_size) != 0) {
        if (!last || sensor->object_count % 1024 == 0)
            sensor->objects = must(reallocarray(sensor->objects, sensor->object_count + 1024,
                                                sizeof *sensor->objects));
        *(last = &sensor->objects[sensor->object_count++]) = (struct object){.name = name};
    }
    char **place = name.is_index ? &last->index_key : &last->key;
    if (*place)
        return;
    *place = text_copy(key);
    *(name.is_index ? &last->index_bytes : &last->size_bytes) = size_bytes;
}

static bool take_key(void *context, const char *key, uint64_t size_bytes)
{
    struct walk *walk = context;
    struct sensor *sensor = walk->sensor;
    const struct survey *survey = walk->survey;
    const char *rest = key + MIN(walk->skipped, strlen(key));
    struct object_name name;
    struct loss_period period = {0};
    if (walk->is_dated && (unsigned char)*rest > '9')
        return false;
    if (object_name_read(rest, &name)) {
        if (name.first_ns < survey->to_ns && name.last_ns >= survey->from_ns)
            add_object(walk, key, size_bytes, name);
        return name.first_ns < survey->to_ns;
    }
    if (object_loss_read(rest, &period)) {
        sensor->losses =
            must(reallocarray(sensor->losses, sensor->loss_count + 1, sizeof *sensor->losses));
        sensor->losses[sensor->loss_count++] = period;
    }
    return true;
}

static bool take_receipt(void *context, const char *key, uint64_t size_bytes)
{
    struct walk *walk = context;
    const char *rest = key + MIN(walk->skipped, strlen(key));
    struct object_name name;
    (void)size_bytes;
    if (!object_receipt_read(rest, &name))
        return true;
    rest += strlen(OBJECT_RECEIPT_FOLDER);
    if (name.first_ns >= walk->survey->to_ns || (walk->is_dated && *rest > '9'))
        return false;
    if (name.last_ns >= walk->survey->from_ns) {
        char *folder = text_format("%s/%s/", walk->sensor->name, rest);
        paths_append(&walk->receipts, folder);
        free(folder);
    }
    return true;
}

static bool note_any(void *context, const char *key, uint64_t size_bytes)
{
    struct walk *walk = context;
    const char *rest = key + MIN(walk->skipped, strlen(key));
    (void)size_bytes;
    walk->sensor->has_any |= (strspn(rest, "0123456789") == 4 && rest[4] == '/') ||
                             strcmp(rest, OBJECT_LONG_FOLDER) == 0;
    return true;
}

/* It frees `after`, which may be NULL. */
static int list_folder(struct s3_client *client, struct walk *walk, const char *folder, char *after,
                       s3_listener *listener, struct error *error)
{
    char *prefix = text_format("%s/%s", walk->sensor->name, folder);
    char *start = after ? text_format("%s/%s", walk->sensor->name, after) : NULL;
    walk->is_dated = !*folder || strcmp(folder, OBJECT_RECEIPT_FOLDER) == 0;
    int result = s3_list(
        client, &(struct s3_listing){prefix, start, listener == note_any, listener, walk}, error);
    if (result) {
        char *url = s3_url(s3_of(client), prefix);
        fail_within(error, "cannot list %s", url);
        free(url);
    }
    free(prefix);
    free(start);
    free(after);
    return result;
}

static bool take_index(void *context, const char *key, uint64_t size_bytes)
{
    const struct walk *walk = context;
    if (*basename(key) != '.')
        return true;
    walk->awaited->index_key = text_copy(key);
    walk->awaited->index_bytes = size_bytes;
    return false;
}

/* The latest files may have been listed between their upload and their index's. */
static int await_indexes(struct s3_client *client, struct walk *walk, struct error *error)
{
    const struct sensor *sensor = walk->sensor;
    unsigned waits = 0;
    int result = 0;
    for (size_t i = sensor->object_count; i-- && waits < INDEX_WAITS_MOST && result == 0;) {
        struct object *object = walk->awaited = &sensor->objects[i];
        if (object->index_key)
            continue;
        if (!waits++)
            clock_sleep(INDEX_WAIT_NS);
        char *folder = must(strndup(object->key + walk->skipped, object->name.folder_size));
        result = list_folder(client, walk, folder, NULL, take_index, error);
        free(folder);
    }
    return result;
}

static int list_receipts(struct s3_client *client, struct walk *walk, uint64_t start_ns,
                         struct error *error)
{
    char *moment = object_moment(start_ns);
    char *after = text_format(OBJECT_RECEIPT_FOLDER "%s", moment);
    free(moment);
    return list_folder(client, walk, OBJECT_RECEIPT_FOLDER, after, take_receipt, error) ||
           list_folder(client, walk, OBJECT_RECEIPT_FOLDER OBJECT_LONG_FOLDER, NULL, take_receipt,
                       error);
}

static int compare_folder(const void *folder, const void *element)
{
    const struct object *object = element;
    return strncmp(folder, object->key ? object->key : object->index_key, strlen(folder));
}

/* The objects are in the order of their keys, as listed. */
static void find_vanished(const struct walk *walk)
{
    struct sensor *sensor = walk->sensor;
    for (size_t i = 0; i < walk->receipts.count; i++)
        if (!sensor->object_count ||
            !bsearch(walk->receipts.items[i], sensor->objects, sensor->object_count,
                     sizeof *sensor->objects, compare_folder))
            paths_append(&sensor->vanished, walk->receipts.items[i]);
}

/* The receipts come first, since each is uploaded after its file. */
static int list_all(struct s3_client *client, struct walk *walk, struct error *error)
{
    struct sensor *sensor = walk->sensor;
    uint64_t from_ns = walk->survey->from_ns;
    uint64_t start_ns = from_ns - MIN(from_ns, OBJECT_BRIEF_NS);
    if (list_receipts(client, walk, start_ns, error) ||
        list_folder(client, walk, "", object_moment(start_ns), take_key, error) ||
        list_folder(client, walk, OBJECT_LONG_FOLDER, NULL, take_key, error) ||
        list_folder(client, walk, OBJECT_LOSS_FOLDER, object_loss_start(from_ns), take_key,
                    error) ||
        await_indexes(client, walk, error))
        return -1;
    find_vanished(walk);
    sensor->has_any = sensor->object_count || sensor->loss_count || sensor->vanished.count;
    expiry_excuse(client, sensor);
    return sensor->has_any ? 0 : list_folder(client, walk, "", NULL, note_any, error);
}

static bool list_sensor(void *context, struct s3_client *client, size_t number)
{
    struct survey *survey = context;
    struct sensor *sensor = &survey->inventory->sensors[number];
    struct walk walk = {survey, sensor, .skipped = strlen(sensor->name) + 1};
    struct error error;
    if (list_all(client, &walk, &error))
        sensor->has_failed = error_report(&error) != STATUS_OK;
    paths_clear(&walk.receipts);
    survey->done++;
    return true;
}

static void tick(void *context)
{
    const struct survey *survey = context;
    progress_show("sensors listed", survey->done, survey->inventory->sensor_count);
}

static bool note_receipt(void *is_receipt, const char *key, uint64_t size_bytes)
{
    (void)size_bytes;
    *(bool *)is_receipt = object_receipt_read(key, &(struct object_name){0});
    return false;
}

/* One sensor's folders would pass for sensors, and give a part of its files. */
static int find_sensors(struct s3 *s3, struct paths *names, struct error *error)
{
    struct s3_client *client = s3_client_new(s3);
    int result = s3_list(client, &(struct s3_listing){"", NULL, true, add_sensor, names}, error);
    bool is_within_sensor = false;
    bool has_receipts = false;
    for (size_t i = 0; i < names->count; i++)
        has_receipts |= strcmp(names->items[i], OBJECT_RECEIPTS) == 0;
    if (result == 0 && has_receipts)
        result = s3_list(client,
                         &(struct s3_listing){OBJECT_RECEIPT_FOLDER, NULL, false, note_receipt,
                                              &is_within_sensor},
                         error);
    if (is_within_sensor)
        paths_clear(names);
    s3_client_free(client);
    return result;
}

static int check_found(const struct inventory *inventory, const char *url, bool are_named,
                       struct error *error)
{
    bool has_any = false;
    for (size_t i = 0; i < inventory->sensor_count; i++) {
        const struct sensor *sensor = &inventory->sensors[i];
        if (are_named && !sensor->has_any && !sensor->has_failed)
            return fail(error, "%s has no uploads of a sensor \"%s\"", url, sensor->name);
        has_any |= sensor->has_any || sensor->has_failed;
    }
    return has_any
               ? 0
               : fail(error, "%s has no sensor's uploads; give a capture's upload as it is", url);
}

int inventory_make(struct inventory *inventory, struct s3 *s3, const struct paths *names,
                   uint64_t from_ns, uint64_t to_ns, struct error *error)
{
    struct paths found = {0};
    char *url = s3_url(s3, "");
    paths_add_all(&found, names);
    int result = names->count || find_sensors(s3, &found, error) == 0
                     ? 0
                     : fail_within(error, "cannot list %s", url);
    *inventory =
        (struct inventory){found.count, must(calloc(found.count + 1, sizeof(struct sensor)))};
    for (size_t i = 0; i < found.count; i++)
        inventory->sensors[i].name = text_copy(found.items[i]);
    if (result == 0) {
        struct survey survey = {inventory, from_ns, to_ns, 0};
        s3_run_tasks(
            &(struct s3_tasks){s3, found.count, S3_THREADS_MOST, list_sensor, tick, &survey});
        result = check_found(inventory, url, names->count, error);
    }
    paths_clear(&found);
    free(url);
    return result;
}

static bool is_part_of(const struct loss_period *one, const struct loss_period *other)
{
    return strcmp(one->cause, other->cause) == 0 && one->first_ns >= other->first_ns &&
           one->last_ns <= other->last_ns && one->count <= other->count;
}

void sensor_sum_losses(const struct sensor *sensor, struct losses *losses)
{
    const struct loss_period *end = sensor->losses + sensor->loss_count;
    for (const struct loss_period *period = sensor->losses; period < end; period++) {
        const struct loss_period *other = end;
        while (other > sensor->losses && (other - 1 == period || !is_part_of(period, other - 1)))
            other--;
        if (other == sensor->losses)
            losses_add(losses, *period);
    }
}

void inventory_clear(struct inventory *inventory)
{
    for (size_t i = 0; i < inventory->sensor_count; i++) {
        struct sensor *sensor = &inventory->sensors[i];
        for (size_t each = 0; each < sensor->object_count; each++) {
            free(sensor->objects[each].key);
            free(sensor->objects[each].index_key);
        }
        free(sensor->objects);
        paths_clear(&sensor->vanished);
        free(sensor->losses);
        free(sensor->name);
    }
    free(inventory->sensors);
}
