#include "port/dpdk/pool.h"

#include <rte_eal.h>
#include <rte_eal_memconfig.h>
#include <rte_errno.h>
#include <rte_mbuf.h>
#include <rte_memzone.h>

#include "base/no_fork.h"

static size_t packed_bytes(const struct rte_mempool *pool)
{
    return (size_t)(pool->size + 1) * (pool->header_size + pool->elt_size + pool->trailer_size);
}

static void free_zone(struct rte_mempool_memhdr *chunk, void *zone)
{
    (void)chunk;
    rte_memzone_free(zone);
}

/* Behind an IOMMU small pages are contiguous to the NIC, but DPDK would still give each buffer a
 * page of its own. That takes two thirds more of the little that VFIO can map. */
static int populate_packed(struct rte_mempool *pool)
{
    const struct rte_memzone *zone =
        rte_memzone_reserve(pool->name, packed_bytes(pool), SOCKET_ID_ANY, 0);
    if (!zone)
        return -rte_errno;
    int result =
        rte_mempool_populate_iova(pool, zone->addr, zone->iova, zone->len, free_zone, (void *)zone);
    if (result <= 0)
        rte_memzone_free(zone);
    return result;
}

static void unmap_chunk(struct rte_mempool_memhdr *chunk, void *unused)
{
    (void)unused;
    no_fork_unmap(chunk->addr, chunk->len);
}

/* In DPDK's small pages nearly every buffer costs a TLB miss. These get transparent huge ones. */
static int populate_private(struct rte_mempool *pool)
{
    size_t size_bytes = packed_bytes(pool);
    void *start = no_fork_map(size_bytes);
    if (!start)
        return -errno;
    int result =
        rte_mempool_populate_iova(pool, start, RTE_BAD_IOVA, size_bytes, unmap_chunk, NULL);
    if (result <= 0)
        no_fork_unmap(start, size_bytes);
    return result;
}

static int populate(struct rte_mempool *pool, enum pool_memory memory)
{
    if (memory == POOL_IOMMU)
        return populate_packed(pool);
    /* Zero-copy memif needs that mode, and gives its peer DPDK's own memory. */
    if (memory == POOL_DMA || rte_eal_has_hugepages() || rte_mcfg_get_single_file_segments())
        return rte_mempool_populate_default(pool);
    return populate_private(pool);
}

struct rte_mempool *pool_create(const struct pool_settings *settings, struct error *error)
{
    static unsigned created;
    char name[RTE_MEMPOOL_NAMESIZE];
    snprintf(name, sizeof name, "gpucap_%u", created++);
    unsigned room = RTE_PKTMBUF_HEADROOM + settings->data_bytes;
    struct rte_pktmbuf_pool_private layout = {.mbuf_data_room_size = (uint16_t)room};
    unsigned flags =
        settings->flags | (settings->memory == POOL_DMA ? 0 : RTE_MEMPOOL_F_NO_IOVA_CONTIG);
    struct rte_mempool *pool =
        rte_mempool_create_empty(name, settings->mbuf_count, sizeof(struct rte_mbuf) + room,
                                 settings->cache_size, sizeof layout, settings->socket, flags);
    int result = pool ? 0 : -rte_errno;
    if (pool) {
        rte_pktmbuf_pool_init(pool, &layout);
        result = populate(pool, settings->memory);
    }
    if (pool && result == (int)settings->mbuf_count) {
        rte_mempool_obj_iter(pool, rte_pktmbuf_init, NULL);
        return pool;
    }
    rte_mempool_free(pool);
    fail(error,
         "cannot make %u packet buffers of %u bytes: %s; reserve more huge pages, or use fewer "
         "queues or a lower mtu",
         settings->mbuf_count, settings->data_bytes, rte_strerror(result < 0 ? -result : ENOMEM));
    return NULL;
}
