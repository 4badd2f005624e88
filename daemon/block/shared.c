#include "block/shared.h"

#include <fcntl.h>
#include <linux/memfd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <unistd.h>

#include "base/no_fork.h"
#include "base/thread.h"

#define HUGE_WORTHWHILE (32 * MIB)
/* A worker maps more than this as it goes, so that it starts at once. */
#define POPULATE_MOST (64 * MIB)
#define TOUCH_THREADS 8
#define TOUCH_REGION_MIN (64 * MIB)

int shared_check_available(const char *purpose, size_t size_bytes, struct error *error)
{
    static const char key[] = "MemAvailable:";
    size_t available = SIZE_MAX;
    char line[256];
    FILE *file = fopen("/proc/meminfo", "re");
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, key, sizeof key - 1) == 0)
            available = strtoull(line + sizeof key - 1, NULL, 10) * KIB;
    if (file)
        fclose(file);
    if (size_bytes > available)
        return fail(error, "the %s needs %zu MiB of memory, and the host has %zu MiB available",
                    purpose, size_bytes / MIB, available / MIB);
    return 0;
}

static bool create_memfd(struct shared *shared, size_t size_bytes, unsigned flags)
{
    int fd = memfd_create("gpucap", MFD_CLOEXEC | MFD_ALLOW_SEALING | flags);
    if (fd < 0)
        return false;
    void *data = NULL;
    if (ftruncate(fd, (off_t)size_bytes) == 0)
        data = huge_pages_map_aligned(size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd);
    if (!data) {
        close(fd);
        return false;
    }
    *shared = (struct shared){data, {size_bytes, -1}, fd};
    return true;
}

static bool create_segment(struct shared *shared, size_t size_bytes)
{
    int segment = shmget(IPC_PRIVATE, size_bytes, 0600);
    if (segment < 0)
        return false;
    void *data = shmat(segment, NULL, 0);
    /* Linux lets the worker attach to it still, and frees it with its last user. */
    shmctl(segment, IPC_RMID, NULL);
    if (data == MAP_FAILED)
        return false;
    *shared = (struct shared){data, {size_bytes, segment}, -1};
    return true;
}

static int restrict_others(const struct shared *shared, enum sharing sharing)
{
    bool read_only = sharing == SHARED_READ_ONLY;
    if (shared->fd >= 0)
        return fcntl(shared->fd, F_ADD_SEALS,
                     F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL |
                         (read_only ? F_SEAL_FUTURE_WRITE : 0));
    struct shmid_ds status = {
        .shm_perm = {.uid = geteuid(), .gid = getegid(), .mode = read_only ? 0400 : 0600}};
    return shmctl((int)shared->name.segment, IPC_SET, &status);
}

struct region {
    struct thread thread;
    volatile uint8_t *start;
    size_t size_bytes;
};

static void *touch_region(void *argument)
{
    const struct region *region = argument;
    if (region->size_bytes >= HUGE_WORTHWHILE)
        huge_pages_collapse(region->start, region->size_bytes);
    if (madvise((void *)region->start, region->size_bytes, MADV_POPULATE_WRITE))
        for (size_t at = 0; at < region->size_bytes; at += 4 * KIB)
            region->start[at] = 0;
    return NULL;
}

/* A page fault on the receive path would lose packets. One core needs seconds for a gigabyte. */
static void touch(const struct shared *shared)
{
    struct region regions[TOUCH_THREADS] = {0};
    size_t total = shared->name.size_bytes;
    size_t step = align_up(MAX(total / TOUCH_THREADS + 1, TOUCH_REGION_MIN), HUGE_PAGE_BYTES);
    for (size_t i = 0; i * step < total; i++) {
        struct error ignored;
        regions[i].start = (uint8_t *)shared->data + i * step;
        regions[i].size_bytes = MIN(step, total - i * step);
        if ((i + 1) * step >= total ||
            thread_start(&regions[i].thread, "touch", touch_region, &regions[i], &ignored))
            touch_region(&regions[i]);
    }
    for (size_t i = 0; i < TOUCH_THREADS; i++)
        thread_join(&regions[i].thread);
}

int shared_create(struct shared *shared, const char *purpose, size_t size_bytes,
                  enum sharing sharing, struct error *error)
{
    /* `ulimit -f` is meant for capture files, but binds a memfd too. */
    struct rlimit limit;
    bool too_large_a_file = getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
                            limit.rlim_cur < align_up(size_bytes, HUGE_PAGE_BYTES);
    if (too_large_a_file || size_bytes < HUGE_WORTHWHILE ||
        huge_pages_free_bytes(preferred_node(), HUGE_PAGE_BYTES) < size_bytes ||
        !create_memfd(shared, align_up(size_bytes, HUGE_PAGE_BYTES), MFD_HUGETLB | MFD_HUGE_2MB)) {
        size_bytes = align_up(size_bytes, (size_t)getpagesize());
        if (shared_check_available(purpose, size_bytes, error))
            return -1;
        if (too_large_a_file ? !create_segment(shared, size_bytes)
                             : !create_memfd(shared, size_bytes, 0))
            return fail_errno(error, "cannot map %zu KiB for the %s", size_bytes / KIB, purpose);
        madvise(shared->data, size_bytes, MADV_HUGEPAGE);
    }
    if (restrict_others(shared, sharing)) {
        fail_errno(error, "cannot seal the %s", purpose);
        shared_release(shared);
        return -1;
    }
    touch(shared);
    return 0;
}

int shared_attach(struct shared *shared, struct shared_name name, int fd, enum sharing sharing,
                  struct error *error)
{
    bool read_only = sharing == SHARED_READ_ONLY;
    void *data =
        name.segment >= 0
            ? shmat((int)name.segment, NULL, read_only ? SHM_RDONLY : 0)
            : mmap(NULL, name.size_bytes, read_only ? PROT_READ : PROT_READ | PROT_WRITE,
                   MAP_SHARED | (name.size_bytes <= POPULATE_MOST ? MAP_POPULATE : 0), fd, 0);
    int result = data == MAP_FAILED ? fail_errno(error, "cannot map the daemon's memory") : 0;
    if (fd >= 0)
        close(fd);
    if (result == 0)
        *shared = (struct shared){data, name, -1};
    return result;
}

void shared_release(struct shared *shared)
{
    if (!shared->data)
        return;
    munmap(shared->data, shared->name.size_bytes);
    if (shared->fd >= 0)
        close(shared->fd);
    shared->data = NULL;
}
