/* How many packets a run should keep. An expression is judged by libpcap's interpreter, made-up
 * strings by a plain search, and made-up addresses and domains by how their packets were made. For
 * anything else, one frame set is read from a file on the CPU back end, where regexes are
 * Hyperscan's alone. */
#pragma once

#include "workload.h"

struct oracle {
    const char *name;
    size_t count;
    uint64_t *kept_before; /* for each frame of the frame set, and for its end */
};

/* The first rule has the workload's list, and any after it have only expressions. */
int oracle_make(struct oracle *oracle, const struct frame_set *frame_set,
                const struct rule_settings *rule, unsigned rule_count,
                const struct workload *workload, struct error *error);
void oracle_free(struct oracle *oracle);

static inline bool oracle_keeps(const struct oracle *oracle, size_t frame)
{
    return oracle->kept_before[frame + 1] != oracle->kept_before[frame];
}

/* Among a queue's first `delivered` packets. */
static inline uint64_t oracle_kept(const struct oracle *oracle, uint64_t delivered)
{
    return delivered / oracle->count * oracle->kept_before[oracle->count] +
           oracle->kept_before[delivered % oracle->count];
}

bool is_only_an_expression(const struct rule_settings *rule);

/* Makes an empty file in the temporary folder. */
char *temporary_file(struct error *error);

/* Also frees the path, which may be NULL. */
void temporary_remove(char *path);
