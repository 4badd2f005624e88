/* Preloaded, it puts a made-up PCI NIC before DPDK's ethdev calls. A memif port carries the frames.
 *
 * The JSON file that FAKE_NIC names has the NIC's capabilities, limits and counters, and is read
 * again at each call, so a test can change them. What the program asks of the NIC is appended to
 * that path with ".log" after it. Like ethdev and the drivers, it refuses what is past its limits.
 */
#include <dlfcn.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <jansson.h>
#include <rte_dev.h>
#include <rte_ethdev.h>
#include <rte_flow.h>
#include <rte_timer.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses) */

#define ADDRESS "0000:3b:00.0"

/* DPDK's own calls of these get the real ones. */
static __thread bool is_inside;
#define REAL(function, ...)                                                                        \
    ({                                                                                             \
        bool was_inside = is_inside;                                                               \
        is_inside = true;                                                                          \
        int real_result = ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))(__VA_ARGS__);      \
        is_inside = was_inside;                                                                    \
        real_result;                                                                               \
    })
#define STATE                                                                                      \
    __attribute__((cleanup(json_decrefp))) json_t *state =                                         \
        json_load_file(getenv("FAKE_NIC"), 0, NULL)
#define NUMBER(key) json_integer_value(json_object_get(state, key))
#define TEXT(key) json_string_value(json_object_get(state, key))

static struct {
    struct rte_eth_conf conf;
    _Atomic unsigned longest_frame;
    unsigned least_frame;
    atomic_bool is_hung;
    atomic_bool tells_removal;
    _Atomic uint64_t too_long;
    int pause;
    json_int_t events_told;
    pthread_mutex_t lock; /* for the rest */
    rte_eth_dev_cb_fn callbacks[RTE_ETH_EVENT_MAX];
    void *context;
} nic = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void note(json_t *entry)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s.log", getenv("FAKE_NIC"));
    FILE *log = fopen(path, "ae");
    json_dumpf(entry, log, 0);
    fputc('\n', log);
    fclose(log);
    json_decref(entry);
}

static int kernel_mtu(json_t *state, unsigned long question, int mtu)
{
    struct ifreq request = {.ifr_mtu = mtu};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", TEXT("interface"));
    int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
    int result = ioctl(fd, question, &request) ? -errno : request.ifr_mtu;
    close(fd);
    return result;
}

static void tell_events(json_t *state)
{
    static const char *const names[RTE_ETH_EVENT_MAX] = {
        [RTE_ETH_EVENT_INTR_RESET] = "reset",
        [RTE_ETH_EVENT_INTR_RMV] = "removal",
        [RTE_ETH_EVENT_ERR_RECOVERING] = "recovering",
        [RTE_ETH_EVENT_RECOVERY_SUCCESS] = "recovered"};
    pthread_mutex_lock(&nic.lock);
    const char *name = json_string_value(
        json_array_get(json_object_get(state, "events"), (size_t)nic.events_told));
    nic.events_told += name != NULL;
    for (int event = 0; name && event < RTE_ETH_EVENT_MAX; event++)
        if (names[event] && strcmp(names[event], name) == 0 && nic.callbacks[event] &&
            (event != RTE_ETH_EVENT_INTR_RMV || nic.tells_removal))
            nic.callbacks[event](0, event, nic.context, NULL);
    pthread_mutex_unlock(&nic.lock);
}

static void *take_interrupts(void *unused)
{
    while (usleep(10000) == 0) {
        STATE;
        if (!NUMBER("has_timer"))
            tell_events(state);
    }
    return unused;
}

int rte_timer_manage(void)
{
    STATE;
    tell_events(state);
    return 0;
}

int rte_eth_dev_callback_register(uint16_t id, enum rte_eth_event_type event,
                                  rte_eth_dev_cb_fn callback, void *context)
{
    (void)id;
    pthread_mutex_lock(&nic.lock);
    nic.callbacks[event] = callback;
    nic.context = context;
    pthread_mutex_unlock(&nic.lock);
    return 0;
}

int rte_eth_dev_callback_unregister(uint16_t id, enum rte_eth_event_type event,
                                    rte_eth_dev_cb_fn callback, void *context)
{
    (void)callback;
    return rte_eth_dev_callback_register(id, event, NULL, context);
}

int rte_dev_probe(const char *device)
{
    STATE;
    if (is_inside)
        return REAL(rte_dev_probe, device);
    note(json_pack("{ss}", "call", "probe"));
    nic.pause = (int)NUMBER("pause");
    if (strncmp(device, ADDRESS, strlen(ADDRESS)) != 0)
        return -ENODEV;
    return NUMBER("refuses_probe") ? -ENODEV : REAL(rte_dev_probe, TEXT("memif"));
}

__attribute__((constructor)) static void spare_children(void)
{
    unsetenv("LD_PRELOAD");
}

/* It gets as many small pages as it asks for, in place of any huge ones. */
int rte_eal_init(int count, char **arguments)
{
    char *own[] = {"fake",
                   "--no-pci",
                   "--no-telemetry",
                   "--no-shconf",
                   "--no-huge",
                   "--log-level=*:error",
                   "--iova-mode=va",
                   NULL,
                   "-m",
                   "1024"};
    json_t *words = json_array();
    for (int i = 0; i < count; i++) {
        json_array_append_new(words, json_string(arguments[i]));
        if (strncmp(arguments[i], "--lcores", strlen("--lcores")) == 0)
            own[7] = arguments[i];
        if (strcmp(arguments[i], "-m") == 0)
            own[9] = arguments[i + 1];
    }
    note(json_pack("{ss so}", "call", "eal", "arguments", words));
    pthread_t thread;
    pthread_create(&thread, NULL, take_interrupts, NULL);
    pthread_detach(thread);
    if (REAL(rte_eal_init, RTE_DIM(own), own) < 0)
        return -1;
    int result = rte_dev_probe(ADDRESS) ? -1 : count - 1;
    rte_errno = ENOTSUP;
    return result;
}

int rte_eth_dev_get_port_by_name(const char *name, uint16_t *id)
{
    STATE;
    name = is_inside || NUMBER("renames_port") ? name : "net_memif0";
    return REAL(rte_eth_dev_get_port_by_name, name, id);
}

const char *rte_dev_name(const struct rte_device *device)
{
    __typeof__(rte_dev_name) *real = dlsym(RTLD_NEXT, "rte_dev_name");
    return is_inside ? real(device) : ADDRESS;
}

int rte_eth_dev_info_get(uint16_t id, struct rte_eth_dev_info *info)
{
    static char driver[32];
    static uint32_t flags;
    int result = REAL(rte_eth_dev_info_get, id, info);
    if (is_inside || result)
        return result;
    STATE;
    snprintf(driver, sizeof driver, "%s", TEXT("driver"));
    flags = NUMBER("tells_removal") ? RTE_ETH_DEV_INTR_RMV : 0;
    info->driver_name = driver;
    info->dev_flags = &flags;
    info->if_index = TEXT("interface") ? if_nametoindex(TEXT("interface")) : 0;
    info->max_rx_queues = info->max_tx_queues = (uint16_t)NUMBER("max_queues");
    info->max_mtu = (uint16_t)NUMBER("max_mtu");
    info->max_rx_pktlen = (uint32_t)NUMBER("max_rx_pktlen");
    info->hash_key_size = (uint8_t)NUMBER("hash_key_size");
    info->flow_type_rss_offloads = RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP |
                                   (NUMBER("has_rss_level") ? RTE_ETH_RSS_LEVEL_MASK : 0);
    info->rx_offload_capa =
        RTE_ETH_RX_OFFLOAD_SCATTER | (NUMBER("has_stamps") ? RTE_ETH_RX_OFFLOAD_TIMESTAMP : 0);
    info->tx_offload_capa = RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
    return 0;
}

int rte_eth_dev_set_mtu(uint16_t id, uint16_t mtu)
{
    STATE;
    (void)id;
    if (mtu > NUMBER("max_mtu") || (NUMBER("host_mtu") && mtu > NUMBER("host_mtu")))
        return -EINVAL;
    int result = TEXT("interface") && kernel_mtu(state, SIOCGIFMTU, 0) != mtu
                     ? kernel_mtu(state, SIOCSIFMTU, mtu)
                     : 0;
    if (result >= 0)
        nic.longest_frame = mtu + RTE_ETHER_HDR_LEN + RTE_VLAN_HLEN;
    return RTE_MIN(result, 0);
}

int rte_eth_dev_get_mtu(uint16_t id, uint16_t *mtu)
{
    (void)id;
    *mtu = RTE_ETHER_MTU;
    return 0;
}

int rte_eth_dev_configure(uint16_t id, uint16_t queues, uint16_t transmit_queues,
                          const struct rte_eth_conf *conf)
{
    STATE;
    const struct rte_eth_rss_conf *rss = &conf->rx_adv_conf.rss_conf;
    uint16_t mtu = conf->rxmode.mtu ? (uint16_t)conf->rxmode.mtu : RTE_ETHER_MTU;
    bool is_symmetric = rss->rss_key && memcmp(rss->rss_key, rss->rss_key + 2, 38) == 0;
    if ((rss->rss_key && rss->rss_key_len != NUMBER("hash_key_size")) ||
        (conf->intr_conf.rmv && !NUMBER("tells_removal")) ||
        (NUMBER("power_of_two") && !rte_is_power_of_2(queues)))
        return -EINVAL;
    int result = rte_eth_dev_set_mtu(
        id, NUMBER("configure_ignores_mtu") ? (uint16_t)kernel_mtu(state, SIOCGIFMTU, 0) : mtu);
    if (result && !NUMBER("host_mtu"))
        return result;
    nic.conf = *conf;
    nic.tells_removal = conf->intr_conf.rmv;
    nic.least_frame = (unsigned)NUMBER("hangs_below");
    note(json_pack("{ss si sb sb sb sb}", "call", "configure", "queues", queues, "symmetric",
                   is_symmetric, "inner",
                   (rss->rss_hf & RTE_ETH_RSS_LEVEL_MASK) == RTE_ETH_RSS_LEVEL_INNERMOST, "scatter",
                   !!(conf->rxmode.offloads & RTE_ETH_RX_OFFLOAD_SCATTER), "stamps",
                   !!(conf->rxmode.offloads & RTE_ETH_RX_OFFLOAD_TIMESTAMP)));
    return REAL(rte_eth_dev_configure, id, queues, transmit_queues, &(struct rte_eth_conf){0});
}

static uint16_t receive(uint16_t id, uint16_t queue, struct rte_mbuf *frames[], uint16_t count,
                        uint16_t most, void *unused)
{
    uint16_t kept = 0;
    (void)id, (void)queue, (void)most, (void)unused;
    for (uint16_t i = 0; i < count; i++) {
        if (frames[i]->pkt_len <= nic.longest_frame) {
            frames[kept++] = frames[i];
        } else {
            nic.too_long++;
            rte_pktmbuf_free(frames[i]);
        }
    }
    return kept;
}

static uint16_t transmit(uint16_t id, uint16_t queue, struct rte_mbuf *frames[], uint16_t count,
                         void *unused)
{
    (void)id, (void)queue, (void)unused;
    for (uint16_t i = 0; i < count; i++)
        nic.is_hung |= frames[i]->pkt_len < nic.least_frame;
    return nic.is_hung ? 0 : count;
}

int rte_eth_rx_queue_setup(uint16_t id, uint16_t queue, uint16_t ring, unsigned socket,
                           const struct rte_eth_rxconf *conf, struct rte_mempool *pool)
{
    STATE;
    unsigned data_bytes = rte_pktmbuf_data_room_size(pool) - RTE_PKTMBUF_HEADROOM;
    if (!(nic.conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_SCATTER) && data_bytes < nic.longest_frame)
        return -ENOSPC;
    if (pool->size <= ring * RTE_MAX(NUMBER("rings"), 1))
        return -ENOMEM;
    note(json_pack("{ss si si}", "call", "ring", "size", ring, "data_bytes", data_bytes));
    int result = REAL(rte_eth_rx_queue_setup, id, queue, ring, socket, conf, pool);
    rte_eth_add_rx_callback(id, queue, receive, NULL);
    rte_eth_add_tx_callback(id, queue, transmit, NULL);
    return result;
}

int rte_eth_dev_rss_hash_conf_get(uint16_t id, struct rte_eth_rss_conf *conf)
{
    STATE;
    (void)id;
    if (NUMBER("hides_key"))
        return -ENOTSUP;
    conf->rss_hf = nic.conf.rx_adv_conf.rss_conf.rss_hf;
    conf->rss_key[0] += (uint8_t)NUMBER("keeps_its_key");
    return 0;
}

struct rte_flow *rte_flow_create(uint16_t id, const struct rte_flow_attr *attributes,
                                 const struct rte_flow_item pattern[],
                                 const struct rte_flow_action actions[],
                                 struct rte_flow_error *error)
{
    STATE;
    const struct rte_flow_action_rss *rss = actions->conf;
    const struct rte_flow_item_gre *gre = pattern[2].spec;
    (void)id, (void)attributes, (void)error;
    if (!NUMBER("has_flow_rules") || actions->type != RTE_FLOW_ACTION_TYPE_RSS)
        return NULL;
    note(json_pack("{ss si si si}", "call", "flow", "level", rss->level, "queues", rss->queue_num,
                   "gre", gre ? rte_be_to_cpu_16(gre->protocol) : 0));
    return (struct rte_flow *)&nic;
}

int rte_eth_dev_flow_ctrl_get(uint16_t id, struct rte_eth_fc_conf *conf)
{
    STATE;
    (void)id;
    *conf = (struct rte_eth_fc_conf){.mode = NUMBER("hides_pause") ? RTE_ETH_FC_NONE : nic.pause};
    return json_object_get(state, "pause") ? 0 : -ENOTSUP;
}

int rte_eth_dev_flow_ctrl_set(uint16_t id, struct rte_eth_fc_conf *conf)
{
    STATE;
    (void)id;
    /* On a shared NIC it takes the same privilege as the MTU. */
    if (TEXT("interface") && kernel_mtu(state, SIOCSIFMTU, kernel_mtu(state, SIOCGIFMTU, 0)) < 0)
        return -EPERM;
    note(json_pack("{ss si}", "call", "pause", "mode", nic.pause = conf->mode));
    return 0;
}

int rte_eth_read_clock(uint16_t id, uint64_t *ticks)
{
    STATE;
    (void)id;
    *ticks = rte_rdtsc();
    return NUMBER("has_stamps") ? 0 : -ENOTSUP;
}

int rte_eth_link_get_nowait(uint16_t id, struct rte_eth_link *link)
{
    STATE;
    int result = REAL(rte_eth_link_get_nowait, id, link);
    link->link_status &= !NUMBER("link_is_down");
    return result ? result : -(int)NUMBER("link_errno");
}

int rte_eth_stats_get(uint16_t id, struct rte_eth_stats *stats)
{
    STATE;
    (void)id;
    *stats = (struct rte_eth_stats){.imissed = NUMBER("imissed"),
                                    .oerrors = NUMBER("oerrors"),
                                    .rx_nombuf = NUMBER("rx_nombuf"),
                                    .ierrors = NUMBER("ierrors") +
                                               (TEXT("too_long_xstat") ? nic.too_long : 0)};
    return 0;
}

static int list_xstats(struct rte_eth_xstat_name names[], struct rte_eth_xstat values[])
{
    STATE;
    json_t *all = json_object_get(state, "xstats");
    if (TEXT("too_long_xstat"))
        json_object_set_new(all, TEXT("too_long_xstat"), json_integer((json_int_t)nic.too_long));
    int count = 0;
    for (void *at = json_object_iter(all); at; at = json_object_iter_next(all, at), count++) {
        if (names)
            snprintf(names[count].name, sizeof names->name, "%s", json_object_iter_key(at));
        if (values)
            values[count] =
                (struct rte_eth_xstat){count, json_integer_value(json_object_iter_value(at))};
    }
    return count;
}

int rte_eth_xstats_get_names(uint16_t id, struct rte_eth_xstat_name *names, unsigned room)
{
    (void)id, (void)room;
    return list_xstats(names, NULL);
}

int rte_eth_xstats_get(uint16_t id, struct rte_eth_xstat *values, unsigned room)
{
    (void)id, (void)room;
    return list_xstats(NULL, values);
}

/* What the kernel's driver of a shared NIC would say. Returns false for any other question. */
static bool answer_ethtool(const struct ifreq *request)
{
    STATE;
    struct ethtool_gstrings *strings = (void *)request->ifr_data;
    if (!TEXT("interface") || strcmp(request->ifr_name, TEXT("interface")) != 0)
        return false;
    if (strings->cmd == ETHTOOL_GSTRINGS && strings->string_set == ETH_SS_STATS) {
        strings->len = 1;
        snprintf((char *)strings->data, ETH_GSTRING_LEN, "%s", TEXT("too_long_ethtool"));
    } else if (strings->cmd == ETHTOOL_GSTATS) {
        ((struct ethtool_stats *)strings)->data[0] = nic.too_long;
    } else if (strings->cmd == ETHTOOL_GPAUSEPARAM) {
        ((struct ethtool_pauseparam *)strings)->tx_pause = !!NUMBER("pause");
    } else {
        return false;
    }
    return true;
}

int ioctl(int fd, unsigned long question, ...)
{
    va_list arguments;
    va_start(arguments, question);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    return question == SIOCETHTOOL && answer_ethtool(argument)
               ? 0
               : (int)syscall(SYS_ioctl, fd, question, argument);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses) */
