#include "port/kernel/ethtool.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

#include "port/kernel/interface.h"

/* The kernel fills in as many as it has by then, whatever room it is given. */
#define SPARE_STRINGS 4096

static bool ask(const char *name, void *command)
{
    return interface_ask(name, SIOCETHTOOL, &(struct ifreq){.ifr_data = command});
}

bool ethtool_bus(const char *name, char address[ETHTOOL_BUS_BYTES])
{
    struct ethtool_drvinfo info = {.cmd = ETHTOOL_GDRVINFO};
    bool is_known = ask(name, &info) && *info.bus_info;
    text_set(address, ETHTOOL_BUS_BYTES, info.bus_info);
    return is_known;
}

unsigned ethtool_receive_queues(const char *name)
{
    struct ethtool_channels channels = {.cmd = ETHTOOL_GCHANNELS};
    ask(name, &channels);
    return MAX(channels.combined_count + channels.rx_count, 1);
}

unsigned ethtool_speed(const char *name)
{
    struct ethtool_cmd link = {.cmd = ETHTOOL_GSET};
    ask(name, &link);
    return ethtool_cmd_speed(&link) == (uint32_t)SPEED_UNKNOWN ? 0 : ethtool_cmd_speed(&link);
}

bool ethtool_pauses(const char *name)
{
    struct ethtool_pauseparam pause = {.cmd = ETHTOOL_GPAUSEPARAM};
    return ask(name, &pause) && (pause.rx_pause || pause.tx_pause);
}

/* Its place in a set of strings, or -1. `room` gets a bound on the set's size. */
static int find_string(const char *name, enum ethtool_stringset set, const char *wanted,
                       size_t *room)
{
    struct ethtool_sset_info *info = allocate(sizeof *info + sizeof *info->data);
    *info = (struct ethtool_sset_info){ETHTOOL_GSSET_INFO, .sset_mask = UINT64_C(1) << set};
    *room = (ask(name, info) ? info->data[0] : 0) + SPARE_STRINGS;
    struct ethtool_gstrings *strings = allocate(sizeof *strings + *room * ETH_GSTRING_LEN);
    *strings = (struct ethtool_gstrings){.cmd = ETHTOOL_GSTRINGS, .string_set = set};
    int place = ask(name, strings) ? (int)strings->len - 1 : -1;
    while (place >= 0 && strncmp((const char *)strings->data + (size_t)place * ETH_GSTRING_LEN,
                                 wanted, ETH_GSTRING_LEN) != 0)
        place--;
    free(strings);
    free(info);
    return place;
}

bool ethtool_has_feature(const char *name, const char *feature)
{
    size_t room;
    int place = find_string(name, ETH_SS_FEATURES, feature, &room);
    struct ethtool_gfeatures *all = allocate(sizeof *all + room / 32 * sizeof *all->features);
    *all = (struct ethtool_gfeatures){ETHTOOL_GFEATURES, (uint32_t)room / 32};
    bool has = place >= 0 && ask(name, all) && all->features[place / 32].active >> place % 32 & 1;
    free(all);
    return has;
}

uint64_t ethtool_counter(const char *name, const char *counter)
{
    size_t room;
    int place = find_string(name, ETH_SS_STATS, counter, &room);
    struct ethtool_stats *all = allocate(sizeof *all + room * sizeof *all->data);
    all->cmd = ETHTOOL_GSTATS;
    uint64_t count = place >= 0 && ask(name, all) ? all->data[place] : 0;
    free(all);
    return count;
}
