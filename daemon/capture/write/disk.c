#include "capture/write/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <liburing.h>

#include "base/mirror.h"
#include "capture/index/index.h"

#define WORTHWHILE_BYTES (256 * KIB)
#define LOAN_LEAST_BYTES FINGERPRINT_BYTES

static uint64_t page_start(uint64_t offset)
{
    return offset - offset % DISK_PAGE_BYTES;
}

int disk_init(struct disk *disk, size_t size_bytes, const atomic_bool *closing, struct error *error)
{
    *disk = (struct disk){mirror_map(size_bytes, error), size_bytes, .closing = closing};
    return disk->ring ? 0 : -1;
}

void disk_clear(struct disk *disk)
{
    if (disk->uring)
        io_uring_queue_exit(disk->uring);
    free(disk->uring);
    mirror_unmap(disk->ring, disk->size_bytes);
}

void disk_begin(struct disk *disk, int fd, bool is_file)
{
    struct statfs system;
    disk->fd = fd;
    disk->is_file = is_file;
    disk->may_go_direct = disk->has_device =
        is_file && (fstatfs(fd, &system) || system.f_type != TMPFS_MAGIC);
    disk->is_direct = false;
    disk->failure = 0;
    disk->written = disk->filled = 0;
}

static bool set_direct(struct disk *disk, bool direct)
{
    if (direct != disk->is_direct && fcntl(disk->fd, F_SETFL, direct ? O_DIRECT : 0) == 0)
        disk->is_direct = direct;
    return direct == disk->is_direct;
}

void disk_put(struct disk *disk, uint64_t offset, const uint8_t *data, size_t size_bytes)
{
    size_t copied = size_bytes;
    if (!disk->has_device && size_bytes >= LOAN_LEAST_BYTES && disk->loan_count < DISK_LOANS) {
        disk->loans[disk->loan_count++] = (struct loan){offset, data, size_bytes};
        copied = disk->is_file ? FINGERPRINT_BYTES : 0;
    }
    memcpy(disk_at(disk, offset + size_bytes - copied), data + size_bytes - copied, copied);
}

/* Tries once. Unless that writes everything, the ring gets the bytes after all. */
static void write_loans(struct disk *disk)
{
    struct iovec parts[2 * DISK_LOANS + 1];
    const struct loan *end = disk->loans + disk->loan_count;
    int count = 0;
    uint64_t at = disk->written;
    for (const struct loan *loan = disk->loans; loan < end; loan++) {
        if (at < loan->offset)
            parts[count++] = (struct iovec){disk_at(disk, at), loan->offset - at};
        parts[count++] = (struct iovec){(void *)loan->data, loan->size_bytes};
        at = loan->offset + loan->size_bytes;
    }
    parts[count++] = (struct iovec){disk_at(disk, at), disk->filled - at};
    ssize_t written = disk->is_file ? pwritev(disk->fd, parts, count, (off_t)disk->written)
                                    : writev(disk->fd, parts, count);
    disk->written += (uint64_t)MAX(written, 0);
    for (const struct loan *loan = disk->loans; loan < end && disk->written < disk->filled; loan++)
        memcpy(disk_at(disk, loan->offset), loan->data, loan->size_bytes);
    disk->loan_count = 0;
}

static void write_plainly(struct disk *disk)
{
    set_direct(disk, false);
    if (disk->loan_count && disk->loans->offset < disk->filled)
        write_loans(disk);
    while (disk->written < disk->filled && !disk->failure) {
        const uint8_t *data = disk_at(disk, disk->written);
        size_t size = disk->filled - disk->written;
        ssize_t count = disk->is_file ? pwrite(disk->fd, data, size, (off_t)disk->written)
                                      : write(disk->fd, data, size);
        if (count >= 0)
            disk->written += (uint64_t)count;
        else if (errno != EINTR && errno != EAGAIN)
            disk->failure = errno;
        else if (*disk->closing)
            disk->failure = ECANCELED;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = disk->fd, .events = POLLOUT}, 1, -1);
    }
}

/* Whatever went wrong, a plain write will either manage or name the cause. */
static void land(struct disk *disk, ssize_t count)
{
    if (count > 0)
        disk->written = MAX(disk->written, page_start(disk->written) + (uint64_t)count);
    disk->may_go_direct = disk->written == disk->flying_end;
    disk->flying_end = 0;
}

static void reap(struct disk *disk, bool waits)
{
    while (disk->flying_end) {
        struct io_uring_cqe *completion;
        if ((waits ? io_uring_wait_cqe : io_uring_peek_cqe)(disk->uring, &completion) == 0) {
            land(disk, completion->res);
            io_uring_cqe_seen(disk->uring, completion);
        } else if (!waits) {
            return;
        }
    }
}

/* Containers often forbid io_uring. The writes are then made one by one. */
static bool submit(struct disk *disk, uint64_t start, size_t size)
{
    if (!disk->uring && !disk->lacks_uring) {
        disk->uring = allocate(sizeof *disk->uring);
        if ((disk->lacks_uring = io_uring_queue_init(2, disk->uring, 0) != 0)) {
            free(disk->uring);
            disk->uring = NULL;
        }
    }
    if (disk->lacks_uring)
        return false;
    struct io_uring_sqe *request = io_uring_get_sqe(disk->uring);
    io_uring_prep_write(request, disk->fd, disk_at(disk, start), (unsigned)size, start);
    io_uring_sqe_set_flags(request, IOSQE_ASYNC);
    disk->lacks_uring = io_uring_submit(disk->uring) != 1;
    return !disk->lacks_uring;
}

/* Returns whether direct I/O could be tried. */
static bool write_directly(struct disk *disk)
{
    uint64_t start = page_start(disk->written);
    size_t size = MIN(page_start(disk->filled) - start, disk->size_bytes / 2);
    if (size < WORTHWHILE_BYTES || !disk->may_go_direct ||
        !(disk->may_go_direct = set_direct(disk, true)))
        return false;
    disk->flying_end = start + size;
    if (!submit(disk, start, size))
        land(disk, pwrite(disk->fd, disk_at(disk, start), size, (off_t)start));
    return true;
}

void disk_push(struct disk *disk)
{
    reap(disk, false);
    if (disk->flying_end || disk->failure ||
        (disk->is_file && !disk->loan_count && disk->filled - disk->written < WORTHWHILE_BYTES))
        return;
    if (!write_directly(disk))
        write_plainly(disk);
}

void disk_wait(struct disk *disk)
{
    if (!disk->flying_end && !disk->failure && !write_directly(disk))
        write_plainly(disk);
    reap(disk, true);
    disk_push(disk);
}

void disk_flush(struct disk *disk)
{
    while (disk->written < disk->filled && !disk->failure)
        disk_wait(disk);
    set_direct(disk, false);
}

void disk_cut(struct disk *disk, uint64_t end, const void *cap, size_t cap_bytes)
{
    off_t torn = (off_t)(disk->written - end);
    off_t place = disk->is_file ? (off_t)end : lseek(disk->fd, 0, SEEK_CUR) - torn;
    if (cap_bytes && pwrite(disk->fd, cap, cap_bytes, place) == (ssize_t)cap_bytes)
        place += (off_t)cap_bytes;
    if ((disk->is_file || torn) && place >= 0 && ftruncate(disk->fd, place) == 0)
        lseek(disk->fd, 0, SEEK_END);
    disk->written = disk->filled = end;
    disk->may_go_direct = disk->has_device;
    disk->failure = 0;
    disk->loan_count = 0;
}
