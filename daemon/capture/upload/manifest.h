/* What an uploaded index has after its spans: all that a reader needs to verify and parse any part
 * of the file. docs/uploads.md has the format. */
#pragma once

#include "base/file.h"
#include "config/tunnel_ports.h"

#define MANIFEST_BLOCK_BYTES (64 * KIB)

struct manifest {
    uint64_t size_bytes; /* the file's */
    bool has_checksum;   /* see extent_has_checksum */
    struct tunnel_ports tunnel_ports;
    uint64_t *checks; /* one for each block; the owner frees them */
};

static inline size_t manifest_block_count(uint64_t size_bytes)
{
    return howmany(size_bytes, MANIFEST_BLOCK_BYTES);
}

/* Reads the whole file, unless `is_cancelled` ends that. It gets the tunnel ports in force. */
int manifest_make(struct manifest *manifest, int fd, uint64_t size_bytes,
                  bool (*is_cancelled)(void *context), void *context, struct error *error);

/* Of the file's content. */
uint64_t manifest_id(const struct manifest *manifest);

/* What is to follow an index of that size. The caller frees the bytes. */
int manifest_encode(const struct manifest *manifest, int index_fd, uint64_t index_bytes,
                    struct bytes *encoded, struct error *error);

/* From an index and what follows it. Returns whether all of that is sound. */
bool manifest_decode(struct manifest *manifest, int fd, uint64_t size_bytes);
