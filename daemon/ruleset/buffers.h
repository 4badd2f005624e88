/* User buffers: memory that a kernel keeps between blocks. The only live copy is the worker's, so
 * it is moved in and out by request, while no batch is in flight. */
#pragma once

#include "base/event.h"
#include "worker/process.h"

/* A buffer's bytes as the operator gave them. Rule sets share it across reloads. */
struct buffer_content {
    atomic_uint users;
    struct shared bytes; /* none for zeros */
    bool is_written;     /* by a client, so no file has it */
};

struct user_buffer {
    char rule[NAME_MAX_BYTES + 1];
    char name[NAME_MAX_BYTES + 1];
    unsigned pass;
    unsigned number; /* among that pass's */
    size_t size_bytes;
    struct buffer_content *file; /* NULL if it has none */
    char *save_path;             /* may be NULL */
    mode_t save_umask;

    /* The supervisor's. */
    struct buffer_content *given; /* what a new worker starts with; NULL for zeros */
    bool was_reset;               /* a fault has since undone what its kernel did to it */
};

struct buffer_set {
    unsigned count;
    struct user_buffer *items;
};

/* Reads their files. The set starts empty, and the caller clears it on failure too. */
int buffer_set_load(struct buffer_set *set, const struct settings *settings, struct error *error);
void buffer_set_clear(struct buffer_set *set);

/* NULL if there is none, and `error` then names those that there are. */
struct user_buffer *buffer_set_find(const struct buffer_set *set, const char *rule,
                                    const char *name, struct error *error);

/* The buffer of an earlier rule set whose content this one takes over, or NULL. */
const struct user_buffer *buffer_set_find_forerunner(const struct buffer_set *earlier,
                                                     const struct user_buffer *buffer);

/* From now on a fault gives `buffer` what it would have given its forerunner. */
void buffer_inherit(struct user_buffer *buffer, const struct user_buffer *forerunner);

/* Likewise what a client has just stored in it, which it takes over. */
void buffer_remember(struct user_buffer *buffer, struct shared *content);

/* Gives each what the operator last put in it. */
int buffer_set_reset(const struct buffer_set *set, struct worker_process *process,
                     struct error *error);

/* The caller releases what is fetched. To store no data is to store zeros. */
int buffer_fetch(const struct user_buffer *buffer, struct worker_process *process,
                 struct shared *content, struct error *error);
int buffer_store(const struct user_buffer *buffer, struct worker_process *process,
                 const struct shared *content, struct error *error);
