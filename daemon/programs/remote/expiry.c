#include "programs/remote/expiry.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"

#define DAY_S 86400
/* From a file's upload until its receipt's, unless the store was down in between. */
#define UPLOAD_MOST_S 3600
/* The oldest expire first, so after this many that have not, it asks no more. */
#define UNEXPIRED_MOST 16

struct inquiry {
    struct s3_client *client;
    size_t unexpired; /* in a row */
};

/* Expiry is rounded up to midnight, so what was stored just after one outlives by a day what was
 * stored just before. */
static bool has_expired(struct inquiry *inquiry, const char *survivor)
{
    if (inquiry->unexpired == UNEXPIRED_MOST)
        return false;
    struct s3_reply reply;
    int result = s3_ask(inquiry->client, &(struct s3_request){"HEAD", .key = survivor}, &reply,
                        &(struct error){0});
    free(reply.body.data);
    bool has = reply.status == 404;
    if (result == 0 && reply.expiry > 0)
        has = time(NULL) >= reply.expiry - (reply.modified % DAY_S < UPLOAD_MOST_S ? DAY_S : 0);
    inquiry->unexpired = has ? 0 : inquiry->unexpired + 1;
    return has;
}

static void excuse_files(struct inquiry *inquiry, struct sensor *sensor)
{
    for (size_t i = 0; i < sensor->object_count; i++) {
        struct object *object = &sensor->objects[i];
        object->has_expired_index = !object->index_key && has_expired(inquiry, object->key);
    }
}

static void excuse_indexes(struct inquiry *inquiry, struct sensor *sensor)
{
    size_t kept = 0;
    for (size_t i = 0; i < sensor->object_count; i++) {
        struct object object = sensor->objects[i];
        if (!object.key && has_expired(inquiry, object.index_key))
            free(object.index_key);
        else
            sensor->objects[kept++] = object;
    }
    sensor->object_count = kept;
}

static void excuse_receipts(struct inquiry *inquiry, struct sensor *sensor)
{
    struct paths kept = {0};
    for (size_t i = 0; i < sensor->vanished.count; i++) {
        const char *folder = sensor->vanished.items[i];
        char *receipt = object_receipt_key(folder + strlen(sensor->name) + 1);
        char *key = text_format("%s/%s", sensor->name, receipt);
        if (!has_expired(inquiry, key))
            paths_append(&kept, folder);
        free(key);
        free(receipt);
    }
    paths_clear(&sensor->vanished);
    sensor->vanished = kept;
}

void expiry_excuse(struct s3_client *client, struct sensor *sensor)
{
    size_t before = sensor->object_count + sensor->vanished.count;
    excuse_files(&(struct inquiry){.client = client}, sensor);
    excuse_indexes(&(struct inquiry){.client = client}, sensor);
    excuse_receipts(&(struct inquiry){.client = client}, sensor);
    size_t expired = before - sensor->object_count - sensor->vanished.count;
    if (expired)
        log_warning("%zu files of sensor %s have just expired from the store", expired,
                    sensor->name);
}
