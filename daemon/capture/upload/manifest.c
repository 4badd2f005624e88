#include "capture/upload/manifest.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "capture/index/extent.h"
#include "capture/index/index.h"

#define HAS_CHECKSUM 1
#define PORTS_MOST_BYTES KIB

struct footer {
    uint32_t ports_bytes;
    uint32_t flags;
    uint64_t size_bytes;
    uint64_t check;
};

int manifest_make(struct manifest *manifest, int fd, uint64_t size_bytes,
                  bool (*is_cancelled)(void *context), void *context, struct error *error)
{
    uint8_t block[MANIFEST_BLOCK_BYTES];
    *manifest =
        (struct manifest){size_bytes, extent_has_checksum(fd), *tunnel_ports_in_force(),
                          must(calloc(manifest_block_count(size_bytes) + 1, sizeof(uint64_t)))};
    for (uint64_t at = 0; at < size_bytes; at += sizeof block) {
        size_t size = MIN(sizeof block, size_bytes - at);
        if (is_cancelled(context))
            return fail(error, "interrupted");
        errno = ENODATA;
        if (!fd_read_at(fd, block, size, at))
            return fail_errno(error, "cannot read it");
        manifest->checks[at / sizeof block] = index_fingerprint(block, size);
    }
    return 0;
}

static size_t checks_bytes(const struct manifest *manifest)
{
    return manifest_block_count(manifest->size_bytes) * sizeof *manifest->checks;
}

uint64_t manifest_id(const struct manifest *manifest)
{
    return index_fingerprint((const uint8_t *)manifest->checks, checks_bytes(manifest));
}

/* Of the start of a file, and then some bytes. */
static bool check_of(int fd, uint64_t file_bytes, struct bytes rest, uint64_t *check)
{
    uint8_t block[MANIFEST_BLOCK_BYTES];
    XXH3_state_t state;
    XXH3_64bits_reset(&state);
    for (uint64_t at = 0, size; (size = MIN(sizeof block, file_bytes - at)); at += size) {
        if (!fd_read_at(fd, block, size, at))
            return false;
        XXH3_64bits_update(&state, block, size);
    }
    XXH3_64bits_update(&state, rest.data, rest.size);
    *check = XXH3_64bits_digest(&state);
    return true;
}

int manifest_encode(const struct manifest *manifest, int index_fd, uint64_t index_bytes,
                    struct bytes *encoded, struct error *error)
{
    char *ports = tunnel_ports_spell(&manifest->tunnel_ports);
    struct footer footer = {(uint32_t)strlen(ports), manifest->has_checksum ? HAS_CHECKSUM : 0,
                            manifest->size_bytes, 0};
    encoded->size = checks_bytes(manifest) + footer.ports_bytes + sizeof footer;
    encoded->data = must(malloc(encoded->size));
    char *at = mempcpy(encoded->data, manifest->checks, checks_bytes(manifest));
    at = mempcpy(mempcpy(at, ports, footer.ports_bytes), &footer, offsetof(struct footer, check));
    free(ports);
    if (!check_of(index_fd, index_bytes,
                  (struct bytes){encoded->data, (size_t)(at - encoded->data)}, &footer.check))
        return fail_errno(error, "cannot read its index");
    memcpy(at, &footer.check, sizeof footer.check);
    return 0;
}

bool manifest_decode(struct manifest *manifest, int fd, uint64_t size_bytes)
{
    struct footer footer;
    uint64_t check;
    char ports[PORTS_MOST_BYTES + 1] = "";
    if (size_bytes < sizeof footer ||
        !fd_read_at(fd, &footer, sizeof footer, size_bytes - sizeof footer) ||
        !check_of(fd, size_bytes - sizeof check, (struct bytes){ports, 0}, &check) ||
        check != footer.check || footer.ports_bytes > PORTS_MOST_BYTES ||
        footer.size_bytes > INT64_MAX)
        return false;
    *manifest = (struct manifest){footer.size_bytes, .has_checksum = footer.flags & HAS_CHECKSUM};
    uint64_t own_bytes = checks_bytes(manifest) + footer.ports_bytes + sizeof footer;
    if (own_bytes > size_bytes)
        return false;
    manifest->checks = must(malloc(checks_bytes(manifest) + 1));
    uint64_t start = size_bytes - own_bytes;
    return fd_read_at(fd, manifest->checks, checks_bytes(manifest), start) &&
           fd_read_at(fd, ports, footer.ports_bytes, start + checks_bytes(manifest)) &&
           tunnel_ports_parse(ports, &manifest->tunnel_ports, &(struct error){0}) == 0;
}
