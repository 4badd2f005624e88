#include "base/huge.h"

#include <sys/mman.h>
#include <unistd.h>

/* Less than this is not worth a whole huge page. */
#define HUGE_LEAST_BYTES (HUGE_PAGE_BYTES / 8)

static size_t mapped_bytes(size_t size_bytes)
{
    return align_up(size_bytes, size_bytes < HUGE_LEAST_BYTES ? (size_t)sysconf(_SC_PAGESIZE)
                                                              : HUGE_PAGE_BYTES);
}

void *huge_map(size_t size_bytes)
{
    size_t kept = mapped_bytes(size_bytes);
    uint8_t *start = mmap(NULL, kept + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    size_t before = align_up((uintptr_t)start, HUGE_PAGE_BYTES) - (uintptr_t)start;
    if (before)
        munmap(start, before);
    munmap(start + before + kept, HUGE_PAGE_BYTES - before);
    madvise(start + before, kept, MADV_HUGEPAGE);
    return start + before;
}

void huge_unmap(void *memory, size_t size_bytes)
{
    if (memory)
        munmap(memory, mapped_bytes(size_bytes));
}
