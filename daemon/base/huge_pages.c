#include "base/huge_pages.h"

#include <errno.h>
#include <linux/mempolicy.h>
#include <linux/mman.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/sysfs.h"

#define HOST_POOL "/sys/kernel/mm/hugepages/hugepages-%zukB/"
#define NODE_POOL "/sys/devices/system/node/node%d/hugepages/hugepages-%zukB/"
#define KERNEL_NODES 1024

size_t huge_pages_free_bytes(int node, size_t page_bytes)
{
    size_t kib = page_bytes / KIB;
    /* Pages that a mapping has been promised still count as free, and belong to no node. */
    int64_t count = sysfs_number(0, HOST_POOL "free_hugepages", kib) -
                    sysfs_number(0, HOST_POOL "resv_hugepages", kib);
    int64_t on_node = sysfs_number(count, NODE_POOL "free_hugepages", node, kib);
    return (size_t)MAX(MIN(count, on_node), 0) * page_bytes;
}

char *huge_pages_setting(int node)
{
    size_t kib = HUGE_PAGE_BYTES / KIB;
    return sysfs_find(NULL, 0, NODE_POOL, node, kib)
               ? text_format(NODE_POOL "nr_hugepages", node, kib)
               : text_format(HOST_POOL "nr_hugepages", kib);
}

void *huge_pages_map_aligned(size_t size_bytes, int protection, int flags, int fd)
{
    uint8_t *room = mmap(NULL, size_bytes + HUGE_PAGE_BYTES, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED)
        return NULL;
    size_t before = align_up((uintptr_t)room, HUGE_PAGE_BYTES) - (uintptr_t)room;
    if (mmap(room + before, size_bytes, protection, flags | MAP_FIXED, fd, 0) == MAP_FAILED) {
        munmap(room, size_bytes + HUGE_PAGE_BYTES);
        return NULL;
    }
    if (before)
        munmap(room, before);
    munmap(room + before + size_bytes, HUGE_PAGE_BYTES - before);
    return room + before;
}

void huge_pages_collapse(volatile uint8_t *start, size_t size_bytes)
{
    for (size_t at = 0; at + HUGE_PAGE_BYTES <= size_bytes; at += HUGE_PAGE_BYTES) {
        start[at] = 0; /* Linux leaves an empty range alone */
        if (madvise((void *)(start + at), HUGE_PAGE_BYTES, MADV_COLLAPSE) && errno != EAGAIN)
            return;
    }
}

int preferred_node(void)
{
    int mode;
    uint64_t nodes[KERNEL_NODES / 64] = {0};
    if (syscall(SYS_get_mempolicy, &mode, nodes, KERNEL_NODES, NULL, 0) || mode != MPOL_PREFERRED)
        return ANY_NODE;
    return nodes[0] ? (int)take_lowest_bit(nodes) : ANY_NODE;
}
