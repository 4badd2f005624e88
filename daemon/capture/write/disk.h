/* A ring of bytes on their way into one descriptor. One thread at a time.
 *
 * A file gets whole pages by direct I/O, in one asynchronous write at a time: so the next is being
 * gathered meanwhile, and a crash can leave no hole. A last part-page goes through the page cache,
 * and is written again once it is full. So does everything, where direct I/O fails.
 *
 * Anything else, such as a pipe or a file in memory, needs no whole pages, so it is written from
 * where the bytes are.
 */
#pragma once

#include <stdatomic.h>

#include "base/error.h"

#define DISK_PAGE_BYTES (4 * KIB)
#define DISK_LOANS 64

struct io_uring;

struct disk {
    uint8_t *ring; /* mirrored; a byte's place in it follows from its offset */
    size_t size_bytes;
    const atomic_bool *closing; /* once set, a signal ends a write to a pipe */
    struct io_uring *uring;
    bool lacks_uring;

    int fd;
    bool is_file;
    bool has_device; /* it is a file that is not in memory */
    bool may_go_direct;
    bool is_direct;
    int failure; /* an errno value, after which nothing is written */

    /* Offsets. */
    uint64_t written;
    uint64_t flying_end; /* 0 if no write is in flight */
    uint64_t filled;     /* the caller raises it */

    /* Bytes that have their place in the ring, but have not been copied there, apart from enough of
     * their ends for a fingerprint. */
    unsigned loan_count;
    struct loan {
        uint64_t offset;
        const uint8_t *data;
        size_t size_bytes;
    } loans[DISK_LOANS];
};

/* The size is a power of two. */
int disk_init(struct disk *disk, size_t size_bytes, const atomic_bool *closing,
              struct error *error);
void disk_clear(struct disk *disk);

/* Anything that is not an empty file is written at its own position. */
void disk_begin(struct disk *disk, int fd, bool is_file);

static inline uint8_t *disk_at(const struct disk *disk, uint64_t offset)
{
    return disk->ring + (offset & (disk->size_bytes - 1));
}

/* Gives it the bytes for an offset beyond all that it has been given. If `loan_count` is then not
 * 0, they must last until the caller has raised `filled` past them and pushed. */
void disk_put(struct disk *disk, uint64_t offset, const uint8_t *data, size_t size_bytes);

/* Keeps the disk busy, if there is enough to be worth a write. */
void disk_push(struct disk *disk);

/* Waits until more has been written, or all of it. */
void disk_wait(struct disk *disk);
void disk_flush(struct disk *disk);

/* Has the next bytes overwrite the last ones, which are written. */
static inline void disk_back_up(struct disk *disk, size_t size_bytes)
{
    disk->written = disk->filled -= size_bytes;
}

/* After a failure: forgets it, and all from `end` on. The page that ends there must still be in the
 * ring. In a file, `cap` takes the place of the first bytes that go, until more are written. */
void disk_cut(struct disk *disk, uint64_t end, const void *cap, size_t cap_bytes);
