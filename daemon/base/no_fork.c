#include "base/no_fork.h"

#include <alloca.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Less than this is not worth a whole huge page. */
#define HUGE_LEAST_BYTES (HUGE_PAGE_BYTES / 8)

static size_t mapped_bytes(size_t size_bytes)
{
    return align_up(size_bytes, size_bytes < HUGE_LEAST_BYTES ? (size_t)sysconf(_SC_PAGESIZE)
                                                              : HUGE_PAGE_BYTES);
}

void *no_fork_map(size_t size_bytes)
{
    size_t kept = mapped_bytes(size_bytes);
    void *start =
        huge_pages_map_aligned(kept, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (start) {
        madvise(start, kept, MADV_HUGEPAGE);
        madvise(start, kept, MADV_DONTFORK);
    }
    return start;
}

void *no_fork_allocate(size_t size_bytes)
{
    return memset(must(no_fork_map(size_bytes)), 0, size_bytes);
}

void no_fork_unmap(void *memory, size_t size_bytes)
{
    if (memory)
        munmap(memory, mapped_bytes(size_bytes));
}

/* The top of the stack stays, since a child's C library reads every thread's record there. */
void no_fork_call(void (*function)(void *), void *argument)
{
    pthread_attr_t attributes;
    void *bottom = NULL;
    size_t size_bytes;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &bottom, &size_bytes);
        pthread_attr_destroy(&attributes);
    }
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    volatile char *gap = alloca(page_bytes);
    size_bytes = bottom ? align_up((uintptr_t)gap - (uintptr_t)bottom, page_bytes) : 0;
    madvise(bottom, size_bytes, MADV_DONTFORK);
    function(argument);
    *gap = 0;
    madvise(bottom, size_bytes, MADV_DOFORK);
}
