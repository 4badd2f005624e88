/* A back end compiles passes and judges batches. Each worker executable links exactly one, which
 * keeps its state in its own file and leaves the last clearing up to the end of the process. */
#pragma once

#include "worker/protocol.h"
#include "worker/sandbox.h"

/* How the worker's loop is to drive a loaded back end. */
struct engine {
    unsigned thread_count;
    unsigned slot_count; /* batches that one thread has in flight */
};

/* A program, and all that it runs with. */
struct load {
    struct program *program;
    struct bytes images[MAX_PASSES];
    struct shared worker_ring;
    unsigned list_count;
    struct loaded_list {
        enum list_kind kind;
        uint64_t rules;
        struct shared table;
    } lists[MAX_LISTS];
};

/* Whether packets' flow metadata needs to say if they end with the start of one of its strings. */
static inline bool load_splits_strings(const struct load *load, const struct loaded_list *list)
{
    return list->kind == LIST_STRINGS &&
           (list->rules & load->program->shape.flow_request.split_rules);
}

/* A user buffer's content, on its way to the device or from it. */
struct move {
    unsigned kernel;
    unsigned buffer;
    size_t size_bytes;
    void *data; /* NULL stores zeros */
    bool fetches;
};

struct backend_ops {
    /* In a process that judges nothing. The caller frees the image. */
    int (*compile)(const struct program *program, const struct request *request,
                   struct bytes *image, struct error *error);
    enum confinement confinement;
    /* Before the confinement; may be NULL. */
    void (*prepare)(void);
    int (*open)(const struct shared *arena, const struct request *request,
                struct capacity *capacity, struct error *error);
    /* What it is given stays valid until `unload`. */
    int (*load)(const struct load *load, struct engine *engine, struct error *error);
    /* Only if the worker is reusable. */
    int (*unload)(struct error *error);
    /* With no batch in flight. A buffer has no defined content until it has been stored. */
    int (*move)(const struct move *move, struct error *error);
    /* Engine threads. A slot's number is unique over all threads. */
    int (*start)(unsigned slot, const struct batch *batch, struct error *error);
    /* 1 once all of the slot's results are in the worker ring, 0 until then. A thread asks only
     * about its oldest batch. NULL if `start` sees to that. */
    int (*finished)(unsigned slot, struct error *error);
};

extern const struct backend_ops backend;

/* Room after a kernel's copy of a block, so that reading past a short packet does not fault. */
#define KERNEL_SLACK_BYTES (128 * KIB)

/* The headers that device code may include, embedded by the build. It ends with a NULL name. */
extern const struct device_header {
    const char *name;
    const char *text;
} device_headers[];

/* The C library's headers for which GPUs have a stand-in. It ends with NULL. */
extern const char *const standard_headers[];

/* The pass's source after the back end's own part, which is in the folder `entries`. The caller
 * frees it. */
char *backend_source(const struct program *program, const struct pass *pass, const char *entries);

/* The compiler option that finds a kernel's own includes. The caller frees it. */
char *backend_include_option(const struct program *program, const struct pass *pass);

/* Fills `error` with a compiler's refusal and returns -1. */
int backend_refuse(const struct program *program, const struct pass *pass, const char *log,
                   struct error *error);
