/* Memory that the daemon shares with a filter worker. */
#pragma once

#include "base/error.h"

/* What another process needs, beside the descriptor, to map it. */
struct shared_name {
    uint64_t size_bytes;
    int64_t segment; /* a System V segment, or -1 for a memfd */
};

struct shared {
    void *data; /* NULL when there is none */
    struct shared_name name;
    int fd; /* -1 for a System V segment */
};

enum sharing {
    SHARED_WRITABLE,
    SHARED_READ_ONLY, /* only its creator can write it */
};

/* Zeroed and resident, in huge pages where this thread's NUMA node has enough. */
int shared_create(struct shared *shared, const char *purpose, size_t size_bytes,
                  enum sharing sharing, struct error *error);

/* Takes over `fd`. */
int shared_attach(struct shared *shared, struct shared_name name, int fd, enum sharing sharing,
                  struct error *error);

void shared_release(struct shared *shared);

/* Fails for more than the host could supply, before the out-of-memory killer says so. */
int shared_check_available(const char *purpose, size_t size_bytes, struct error *error);
