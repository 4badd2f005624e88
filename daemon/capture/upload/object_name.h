/* The keys of a sensor's objects, after its name. They sort by time, and docs/uploads.md has their
 * forms. */
#pragma once

#include "base/clock.h"
#include "capture/store/losses.h"

/* A file that lasts longer lies apart, so a listing of the rest can start this much early. */
#define OBJECT_BRIEF_NS (3600 * SECOND)
#define OBJECT_LONG_FOLDER "long/"
#define OBJECT_LOSS_FOLDER "losses/"
#define OBJECT_RECEIPTS "receipts"
#define OBJECT_RECEIPT_FOLDER OBJECT_RECEIPTS "/"

struct object_name {
    uint64_t first_ns; /* no packet lies outside these two */
    uint64_t last_ns;
    uint32_t id;        /* from the file's content */
    size_t folder_size; /* with its slash; a file shares it only with its index */
    bool is_index;
};

/* The caller frees each of these. */

/* The start of the keys of files that begin in that second. */
char *object_moment(uint64_t time_ns);
/* `attempt` counts the names that other objects had taken. */
char *object_folder(uint64_t first_ns, uint64_t last_ns, uint32_t id, unsigned attempt);
char *object_key(const char *folder, const char *path, bool is_index);
char *object_receipt_key(const char *folder);
char *object_loss_key(const struct loss_period *period);
/* It lies before those of all periods that end then or later. */
char *object_loss_start(uint64_t time_ns);

/* Each returns whether the key has that form. */
bool object_name_read(const char *key, struct object_name *name);
bool object_receipt_read(const char *key, struct object_name *name);
bool object_loss_read(const char *key, struct loss_period *period);
