/* Gives made-up frames a fresh host name on each lap, so that lookups range over the whole table of
 * domains. A frame's new name is as long as its old one, and is listed only if that was. */
#pragma once

#include "workload.h"

/* It starts as zeros. */
struct names {
    bool nearly_match;
    struct name_group {
        char *text; /* the list's entries of one size, end to end */
        size_t count;
    } by_size[EXAMPLE_BYTES];
};

void names_make(struct names *names, const struct workload *workload);
void names_clear(struct names *names);

/* `data` is a copy of the frame. */
void names_renew(const struct names *names, const struct frame *frame, uint8_t *data,
                 uint64_t *state);
