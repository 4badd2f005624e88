#include "port/kernel/interface.h"

#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <pthread.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define LINK_MESSAGE_BYTES (16 * KIB)

/* It is kept, so that running out of descriptors does not look like the loss of an interface. */
static int questions_fd = -1;

static void open_questions(void)
{
    questions_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
}

bool interface_ask(const char *name, unsigned long question, struct ifreq *request)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (strlen(name) >= sizeof request->ifr_name)
        return false;
    memcpy(request->ifr_name, name, strlen(name) + 1);
    pthread_once(&once, open_questions);
    return ioctl(questions_fd, question, request) == 0;
}

unsigned interface_index(const char *name)
{
    struct ifreq request = {0};
    return interface_ask(name, SIOCGIFINDEX, &request) ? (unsigned)request.ifr_ifindex : 0;
}

unsigned interface_flags(const char *name)
{
    struct ifreq request = {0};
    return interface_ask(name, SIOCGIFFLAGS, &request) ? (unsigned short)request.ifr_flags : 0;
}

int interface_mtu(const char *name)
{
    struct ifreq request = {0};
    return interface_ask(name, SIOCGIFMTU, &request) ? request.ifr_mtu : -1;
}

int interface_hardware(const char *name)
{
    struct ifreq request = {0};
    return interface_ask(name, SIOCGIFHWADDR, &request) ? request.ifr_hwaddr.sa_family : -1;
}

bool interface_is_ethernet(const char *name)
{
    int hardware = interface_hardware(name);
    return hardware == ARPHRD_ETHER || hardware == ARPHRD_LOOPBACK;
}

int interface_check_same(const char *name, unsigned index, struct error *error)
{
    return interface_index(name) == index ? 0 : fail(error, "the interface disappeared");
}

int interface_check_up(const char *name, struct error *error)
{
    if (interface_flags(name) & IFF_UP)
        return 0;
    return fail(error,
                interface_index(name) ? "the interface is down" : "the interface disappeared");
}

/* NULL if the attributes have none of that type. */
static struct rtattr *find_attribute(struct rtattr *attribute, size_t size_bytes, unsigned type)
{
    for (int left = (int)size_bytes; RTA_OK(attribute, left); attribute = RTA_NEXT(attribute, left))
        if ((attribute->rta_type & NLA_TYPE_MASK) == type)
            return attribute;
    return NULL;
}

/* Kernels differ in how much of a struct they give. */
static void copy_attribute(void *to, size_t size_bytes, struct rtattr *attribute)
{
    if (attribute)
        memcpy(to, RTA_DATA(attribute), MIN(size_bytes, RTA_PAYLOAD(attribute)));
}

bool interface_read_details(unsigned index, struct interface_details *details)
{
    struct {
        struct nlmsghdr header;
        struct ifinfomsg link;
    } request = {{sizeof request, RTM_GETLINK, NLM_F_REQUEST, 0, 0}, {.ifi_index = (int)index}};
    struct nlmsghdr reply[LINK_MESSAGE_BYTES / sizeof(struct nlmsghdr)];
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (fd < 0)
        return false;
    ssize_t size =
        send(fd, &request, sizeof request, 0) > 0 ? recv(fd, reply, sizeof reply, 0) : -1;
    close(fd);
    if (size < (ssize_t)sizeof request || reply->nlmsg_len > size ||
        reply->nlmsg_type != RTM_NEWLINK)
        return false;

    struct rtattr *first = IFLA_RTA(NLMSG_DATA(reply));
    struct rtattr *xdp = find_attribute(first, IFLA_PAYLOAD(reply), IFLA_XDP);
    struct rtnl_link_stats64 stats = {0};
    copy_attribute(&stats, sizeof stats, find_attribute(first, IFLA_PAYLOAD(reply), IFLA_STATS64));
    /* `missed` is the two that libpcap adds up for a kernel interface. */
    *details = (struct interface_details){.missed = stats.rx_missed_errors + stats.rx_fifo_errors,
                                          .errors = stats.rx_crc_errors + stats.rx_frame_errors +
                                                    stats.rx_length_errors};
    if (xdp)
        copy_attribute(&details->xdp_program, sizeof details->xdp_program,
                       find_attribute(RTA_DATA(xdp), RTA_PAYLOAD(xdp), IFLA_XDP_PROG_ID));
    return true;
}
