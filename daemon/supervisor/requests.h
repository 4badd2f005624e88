/* What the pipeline's callers hand through it to the supervisor. */
#pragma once

#include "base/event.h"
#include "block/shared.h"

typedef int reload_check(void *context, struct error *error);

struct buffer_move {
    char rule[NAME_MAX_BYTES + 2]; /* room to tell a name that is too long */
    char name[NAME_MAX_BYTES + 2];
    size_t size_bytes;
    bool fetches;
    struct shared
        content; /* to be stored, if not zeros; or what was fetched. The caller releases it. */
};
