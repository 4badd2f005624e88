/* The files that sensors have uploaded for some time, and their losses, found by listing. */
#pragma once

#include "capture/upload/object_name.h"
#include "s3/client.h"

struct object {
    char *key;       /* NULL if only its index is there */
    char *index_key; /* or NULL */
    uint64_t size_bytes;
    uint64_t index_bytes;
    struct object_name name;
    bool has_expired_index;
};

struct sensor {
    char *name;
    size_t object_count;
    struct object *objects;
    struct paths vanished; /* the folders of which only the receipt is there */
    size_t loss_count;
    struct loss_period *losses;
    bool has_any;    /* of any time */
    bool has_failed; /* which has been reported */
};

struct inventory {
    size_t sensor_count;
    struct sensor *sensors;
};

/* With no `names`, it finds every sensor. The caller clears it on failure too. */
int inventory_make(struct inventory *inventory, struct s3 *s3, const struct paths *names,
                   uint64_t from_ns, uint64_t to_ns, struct error *error);

/* A loss that went on has been uploaded as it grew, and counts once. */
void sensor_sum_losses(const struct sensor *sensor, struct losses *losses);

void inventory_clear(struct inventory *inventory);
