/* The file beside a capture that says which spans of it a query may skip. Whatever no span covers
 * is always read, so an index that is short, damaged or missing costs only time. docs/recording.md
 * has the format. */
#pragma once

#include <time.h>

#include "capture/index/digest.h"

#define INDEX_VERSION 2
#define INDEX_OPEN 1    /* a service was still writing the capture */
#define INDEX_QUEUED 2  /* the post-rotation command has yet to finish with it */
#define INDEX_STARTED 4 /* and has been started on it */
#define INDEX_UPLOADED 8
#define INDEX_LOCAL 16           /* its capture had no upload */
#define INDEX_WRITER 0xffffff00U /* which capture that was; or 0 */
#define INDEX_OWNER (INDEX_LOCAL | INDEX_WRITER)
#define FINGERPRINT_BYTES (4 * KIB)

struct index_header {
    char magic[8];
    uint32_t version;
    uint32_t flags;
    uint64_t size_bytes; /* these four are of the whole capture, once it is closed */
    uint64_t first_ns;
    uint64_t last_ns;
    uint64_t fingerprint;
    uint32_t span_count;   /* 0 unless the spans have every packet */
    uint32_t tunnel_ports; /* their fingerprint */
    uint64_t check;
};

struct index {
    int fd;
    struct index_header header;
    uint64_t end;    /* where the next span goes */
    bool covers_all; /* whoever fills it says so, until a packet is left out */
    size_t span_count;
    struct span *spans; /* after index_read_spans */
};

/* The caller frees it. */
char *index_path(const char *capture_path);

/* Of the last FINGERPRINT_BYTES or fewer before some point in a capture. */
uint64_t index_fingerprint(const uint8_t *data, size_t size);
uint64_t index_fingerprint_at(int capture_fd, uint64_t end);

/* Replaces any index with an empty one, which has the capture's owner. Its group may read it only
 * if that may read the capture. Returns NULL, with errno set, on failure. */
struct index *index_create(const char *capture_path, int capture_fd, uint32_t flags);

/* Widens the times that the header will give. */
void index_cover(struct index *index, uint64_t first_ns, uint64_t last_ns);

/* Each returns whether it was written. The second writes the header for a finished capture. */
bool index_append(struct index *index, struct digest *digest);
bool index_complete(struct index *index, int capture_fd);

/* Likewise, for an index that was opened as writable. */
bool index_set_flags(struct index *index, uint32_t flags);

/* 0 if there is no index. */
uint32_t index_flags(const char *capture_path);

/* Whether the post-rotation command is running on the capture, for which it locks the index. */
bool index_is_locked(const char *capture_path);

/* NULL if there is none that this version understands. */
struct index *index_open(const char *capture_path, bool writable);

/* Likewise. It takes over the descriptor, even if it fails. */
struct index *index_adopt(int fd);

/* Whether its inner keys and flows are those that the tunnel ports in force give. */
bool index_suits_tunnels(const struct index *index);

/* The earliest and latest times in a capture of that size, without opening it. Returns false unless
 * the index was finished after the capture was last `touched`, by its st_ctim. */
bool index_read_times(const char *capture_path, uint64_t size_bytes, struct timespec touched,
                      uint64_t *first_ns, uint64_t *last_ns);

/* Whether the header is complete, and about this very capture. */
bool index_is_current(const struct index *index, int capture_fd, uint64_t capture_bytes);

/* Before most of it is read. */
void index_bring_into_cache(const struct index *index);

/* Reads the leading spans that are whole and that fit the capture. Returns where the last ends.
 * With a `capture_fd` of -1, they are taken to fit. */
uint64_t index_read_spans(struct index *index, int capture_fd, uint64_t capture_bytes);

enum filter {
    FILTER_KEYS,
    FILTER_FLOWS,
    FILTER_KINDS,
};

/* Into its place in the digest. `offset` is where the span is stored; the first follows the header.
 */
bool index_read_filter(const struct index *index, const struct span *span, uint64_t offset,
                       enum filter filter, struct digest *digest);

/* Accepts NULL. */
void index_free(struct index *index);
