#include "port/dpdk/rss.h"

#include <string.h>

#include <rte_flow.h>

#define FIELDS (RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP | RTE_ETH_RSS_SCTP)
#define INNER_LEVEL 2

/* With a key that repeats every 16 bits, the Toeplitz hash is the same in both directions. */
static uint8_t *symmetric_key(void)
{
    static uint8_t key[UINT8_MAX];
    for (size_t i = 0; i < sizeof key; i++)
        key[i] = i % 2 ? 0x5a : 0x6d;
    return key;
}

void rss_configure(const struct driver *driver, const struct rte_eth_dev_info *info,
                   struct rte_eth_conf *conf)
{
    struct rte_eth_rss_conf *rss = &conf->rx_adv_conf.rss_conf;
    if (!(info->flow_type_rss_offloads & FIELDS))
        return;
    conf->rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
    rss->rss_hf = info->flow_type_rss_offloads & (FIELDS | RTE_ETH_RSS_LEVEL_INNERMOST);
    rss->rss_key = info->hash_key_size || driver->takes_rss_key ? symmetric_key() : NULL;
    /* From 23.11, DPDK refuses any other length than the driver gives, even if that is wrong. */
    rss->rss_key_len = info->hash_key_size;
}

static bool steer(const struct dpdk_port *dpdk, const struct rte_eth_dev_info *info,
                  const struct rte_flow_item pattern[])
{
    uint16_t queues[MAX_QUEUES];
    for (uint16_t queue = 0; queue < info->nb_rx_queues; queue++)
        queues[queue] = queue;
    struct rte_flow_action_rss rss = {.level = INNER_LEVEL,
                                      .types = info->flow_type_rss_offloads & FIELDS,
                                      .key_len = info->hash_key_size,
                                      .key = symmetric_key(),
                                      .queue_num = info->nb_rx_queues,
                                      .queue = queues};
    struct rte_flow_action actions[] = {{RTE_FLOW_ACTION_TYPE_RSS, &rss},
                                        {.type = RTE_FLOW_ACTION_TYPE_END}};
    return rte_flow_create(dpdk->id, &(struct rte_flow_attr){.ingress = 1}, pattern, actions,
                           &(struct rte_flow_error){0});
}

/* The NIC cannot see into ERSPAN, so that is left to the outer hash. */
static bool steer_tunnels(const struct dpdk_port *dpdk, const struct rte_eth_dev_info *info)
{
    static const enum rte_flow_item_type outers[] = {RTE_FLOW_ITEM_TYPE_IPV4,
                                                     RTE_FLOW_ITEM_TYPE_IPV6};
    static const uint16_t carried[] = {RTE_ETHER_TYPE_IPV4, RTE_ETHER_TYPE_IPV6,
                                       RTE_ETHER_TYPE_TEB};
    bool has_all = true;
    for (size_t i = 0; i < COUNT_OF(outers) && has_all; i++) {
        struct rte_flow_item pattern[5] = {{.type = RTE_FLOW_ITEM_TYPE_ETH},
                                           {.type = outers[i]},
                                           {.type = RTE_FLOW_ITEM_TYPE_UDP},
                                           {.type = RTE_FLOW_ITEM_TYPE_VXLAN}};
        has_all = steer(dpdk, info, pattern);
        pattern[3].type = RTE_FLOW_ITEM_TYPE_END;
        for (size_t kind = 0; kind < COUNT_OF(carried) && has_all; kind++) {
            struct rte_flow_item_gre gre = {.protocol = rte_cpu_to_be_16(carried[kind])};
            pattern[2] = (struct rte_flow_item){RTE_FLOW_ITEM_TYPE_GRE, .spec = &gre,
                                                .mask = &rte_flow_item_gre_mask};
            has_all = steer(dpdk, info, pattern);
        }
    }
    if (!has_all)
        rte_flow_flush(dpdk->id, &(struct rte_flow_error){0});
    return has_all;
}

const char *rss_start(const struct dpdk_port *dpdk, const struct rte_eth_dev_info *info)
{
    uint8_t key[UINT8_MAX];
    struct rte_eth_rss_conf found = {.rss_key = key, .rss_key_len = info->hash_key_size};
    memcpy(key, symmetric_key(), sizeof key);
    if (info->nb_rx_queues == 1)
        return "one queue";
    if (!(info->flow_type_rss_offloads & FIELDS))
        return "no RSS, so the device picks the queues, and may part a flow's directions";
    /* Some devices keep their own key, or their own level, without a word. */
    bool is_told = rte_eth_dev_rss_hash_conf_get(dpdk->id, &found) == 0;
    if (!is_told)
        found.rss_hf = 0;
    if ((!info->hash_key_size && !dpdk->driver->takes_rss_key) ||
        (!is_told && dpdk->driver->hides_own_key) || memcmp(key, symmetric_key(), sizeof key) != 0)
        return "RSS with the device's own key, which may part a flow's directions";
    /* Flow rules would let in frames for other hosts. */
    if ((found.rss_hf & RTE_ETH_RSS_LEVEL_MASK) == RTE_ETH_RSS_LEVEL_INNERMOST ||
        (dpdk->driver->steers_tunnels && dpdk->port.settings->promiscuous &&
         steer_tunnels(dpdk, info)))
        return "symmetric RSS on the inner headers of VXLAN and GRE; an ERSPAN mirror lands on one "
               "queue";
    return "symmetric RSS on outer headers, so a tunnel or an ERSPAN mirror may land on one queue";
}
