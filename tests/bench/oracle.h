/* Which frames a run should keep. An expression is judged by libpcap's interpreter, strings by a
 * plain search, addresses by a binary search, regexes by Hyperscan alone, and made-up domains by
 * how their packets were made. For a kernel, an inner expression or any other domains there is no
 * second implementation, so the CPU back end reads the frames from a file. */
#pragma once

#include "workload.h"

struct oracle {
    char *name;
    size_t count;
    bool differs_by_lap;   /* reassembly takes some frames for copies, so no count can be checked */
    uint64_t *kept_before; /* for each frame of the frame set, and for its end */
    uint32_t *kept_frames;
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

/* The number of a queue's first kept packet from `number` on, or UINT64_MAX if it keeps none. */
static inline uint64_t oracle_next_kept(const struct oracle *oracle, uint64_t number)
{
    uint64_t each_lap = oracle->kept_before[oracle->count];
    uint64_t kept = oracle_kept(oracle, number);
    return each_lap ? kept / each_lap * oracle->count + oracle->kept_frames[kept % each_lap]
                    : UINT64_MAX;
}

bool is_only_an_expression(const struct rule_settings *rule);

/* Makes an empty file in the temporary folder. */
char *temporary_file(struct error *error);

/* Also frees the path, which may be NULL. */
void temporary_remove(char *path);
