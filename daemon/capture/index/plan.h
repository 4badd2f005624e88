/* Decides which parts of a capture file must be read for a time range and a filter. */
#pragma once

#include "capture/index/query.h"
#include "capture/input/stream.h"

struct wish {
    uint64_t from_ns;
    uint64_t to_ns; /* the first that is not wanted */
    /* Asked only for the families that turn up. NULL, from it or for it, accepts any packet. */
    const struct query *(*query_for)(void *context, enum family family);
    void *context;

    /* A packet must also have one of the flows, if there are any, and suit the inner query, unless
     * that is NULL; or else be a fragment of one of the datagrams. */
    const struct query *inner;
    const uint64_t *flows;
    size_t flow_count;
    const uint64_t *datagrams;
    size_t datagram_count;
};

struct index;

static inline bool wish_overlaps(const struct wish *wish, uint64_t first_ns, uint64_t last_ns)
{
    return first_ns < wish->to_ns && last_ns >= wish->from_ns;
}

/* Fills in the input file for its path, and returns 1; the caller frees the ranges. Returns 0 if
 * none of the file is needed. Of a file that is being written it takes what is whole now. While
 * descriptors last, the input file holds one, so that the file may be deleted or repacked
 * meanwhile. It raises `latest_ns` to the latest time in the index. A failure leaves errno set. */
int plan_file(const struct wish *wish, bool needs_header, struct input_file *input_file,
              uint64_t *latest_ns, struct error *error);

/* Likewise, for a closed file that is not at hand. Its index is known to be sound, and to suit its
 * tunnel ports. It may be NULL. */
bool plan_remote(const struct wish *wish, struct index *index, uint64_t size_bytes,
                 bool has_checksum, struct input_file *input_file);
