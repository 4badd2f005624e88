#pragma once

#include "programs/client/archive.h"
#include "programs/client/copier.h"
#include "programs/client/search.h"

struct time_span {
    uint64_t from_ns;
    uint64_t to_ns; /* the first that is left out */
};

/* Copies the packets of that time which suit both the selection and the search, in time order. If
 * some cannot be had, it copies the rest and then fails. The search has been prepared. */
int extract_run(struct archive *archive, const struct selection *selection, struct search *search,
                struct time_span times, struct error *error);
