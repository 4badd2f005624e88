/* Made-up lists, and traffic to go with them. All of it follows from fixed seeds. */
#pragma once

#include "config/settings.h"
#include "frame_set.h"

enum workload_kind {
    WORKLOAD_NONE,
    WORKLOAD_ADDRESSES,
    WORKLOAD_DOMAINS,
    WORKLOAD_STRINGS,
    WORKLOAD_HARD_STRINGS,
    WORKLOAD_REGEXES,
};

enum filling {
    FILLING_RANDOM,
    FILLING_TEXT,
};

enum matching {
    MATCHING_SOME, /* 1 packet in 100, and any by chance */
    MATCHING_ALL,
    MATCHING_NEAR, /* as many as with "some", and the others nearly */
};

extern const char *const workload_names[];
extern const char *const filling_names[];
extern const char *const matching_names[];

struct workload {
    enum workload_kind kind;
    enum filling filling;
    enum matching matching;
    uint64_t entries;
};

#define EXAMPLE_BYTES 64
#define PREFIX_BYTES 24

struct entry {
    char line[4 * EXAMPLE_BYTES];
    char example[EXAMPLE_BYTES]; /* that it matches */
    size_t size;
};

/* A stream of numbers, for any state. */
static inline uint64_t draw(uint64_t *state)
{
    uint64_t value = *state = *state * 6364136223846793005u + 1442695040888963407u;
    value = (value ^ value >> 32) * 0xa24baed4963ee407u;
    return value ^ value >> 32;
}

static inline uint32_t draw_below(uint64_t *state, uint64_t bound)
{
    return (uint32_t)((draw(state) >> 32) * bound >> 32);
}

void draw_filling(uint64_t *state, enum filling filling, void *to, size_t size);

/* One of those that half of the hard strings start with. */
void draw_prefix(uint64_t *state, char to[PREFIX_BYTES]);

/* Each is even, so no odd address is listed. */
static inline uint32_t workload_address(uint32_t number)
{
    return number * 2654435761u << 1;
}

enum list_kind workload_list_kind(const struct workload *workload);
void workload_entry(const struct workload *workload, uint64_t number, struct entry *entry);
int workload_write(const struct workload *workload, const char *path, struct error *error);

/* Gives made-up frames their payloads, and marks those that are made to match. */
void workload_fill(const struct workload *workload, struct frame_set *frame_set);

/* Gives a made-up frame fresh addresses and ports. */
void workload_readdress(const struct workload *workload, uint8_t *frame, bool listed,
                        uint64_t *state);

/* The size of the label that starts at that place in a name. */
static inline size_t label_size(const char *name, size_t at, size_t name_size)
{
    size_t end = at;
    while (end < name_size && name[end] != '.')
        end++;
    return end - at;
}
