#include "port/kernel/fanout_group.h"

#include <linux/filter.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define KIND (PACKET_FANOUT_CBPF | PACKET_FANOUT_FLAG_ROLLOVER)
/* The program's result is taken modulo the number of members. They are in the order of joining,
 * and the last takes the place of one that leaves. */
#define MAIN_MEMBER 0
#define THIRD_MEMBER 2
#define LAST_MEMBER (3 * 4 - 1)

static int set_constant(int fd, int level, int option, uint32_t result)
{
    struct sock_fprog program = {1, &(struct sock_filter){.code = BPF_RET | BPF_K, .k = result}};
    return setsockopt(fd, level, option, &program, sizeof program);
}

static int send_to(const struct fanout_group *group, uint32_t member)
{
    return set_constant(group->main_fd, SOL_PACKET, PACKET_FANOUT_DATA, member);
}

/* A socket must be bound to join. Until it has, a filter keeps it from getting packets twice. */
static int join(const struct fanout_group *group, int fd)
{
    return set_constant(fd, SOL_SOCKET, SO_ATTACH_FILTER, 0) ||
           bind(fd, (const struct sockaddr *)&group->address, sizeof group->address) ||
           setsockopt(fd, SOL_PACKET, PACKET_FANOUT, &group->id, sizeof group->id) ||
           setsockopt(fd, SOL_SOCKET, SO_DETACH_FILTER, &(int){0}, sizeof(int));
}

/* Gives it a ring of one frame, which is taken. */
static int make_full(int fd)
{
    unsigned page = (unsigned)getpagesize();
    struct tpacket_req ring = {page, 1, page, 1};
    if (setsockopt(fd, SOL_PACKET, PACKET_RX_RING, &ring, sizeof ring))
        return -1;
    struct tpacket_hdr *frame = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (frame == MAP_FAILED)
        return -1;
    frame->tp_status = TP_STATUS_USER;
    return munmap(frame, page);
}

/* Returns the socket that now gets the packets, or -1. */
static int add_selector(const struct fanout_group *group, struct error *error)
{
    int fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
    if (fd >= 0 && !make_full(fd) && !send_to(group, THIRD_MEMBER) && !join(group, fd) &&
        !send_to(group, LAST_MEMBER))
        return fd;
    fail_errno(error, "cannot add a socket to a fanout group");
    if (fd >= 0)
        close(fd);
    return -1;
}

static void take_losses(struct fanout_group *group)
{
    struct tpacket_stats stats;
    if (group->is_read && !getsockopt(group->selector_fd, SOL_PACKET, PACKET_STATISTICS, &stats,
                                      &(socklen_t){sizeof stats}))
        group->missed += stats.tp_drops;
}

int fanout_group_open(struct fanout_group *group, int main_fd, int overflow_fd,
                      const struct sockaddr_ll *address, struct error *error)
{
    int id = (KIND | PACKET_FANOUT_FLAG_UNIQUEID) << 16;
    if (setsockopt(main_fd, SOL_PACKET, PACKET_FANOUT, &id, sizeof id) ||
        getsockopt(main_fd, SOL_PACKET, PACKET_FANOUT, &id, &(socklen_t){sizeof id}))
        return fail_errno(error, "cannot make a fanout group");
    group->id = KIND << 16 | (id & UINT16_MAX);
    group->main_fd = main_fd;
    group->address = *address;
    if (join(group, overflow_fd))
        return fail_errno(error, "cannot join a fanout group");
    group->selector_fd = add_selector(group, error);
    group->is_open = group->is_read = group->selector_fd >= 0;
    return group->is_open ? 0 : -1;
}

void fanout_group_end(struct fanout_group *group)
{
    pthread_mutex_lock(&group->lock);
    take_losses(group);
    group->is_read = false;
    pthread_mutex_unlock(&group->lock);
}

void fanout_group_close(struct fanout_group *group)
{
    fanout_group_end(group);
    if (group->is_open)
        close(group->selector_fd);
    group->is_open = false;
}

static void replace_selector(struct fanout_group *group)
{
    int fd = add_selector(group, &(struct error){0});
    if (fd < 0) {
        send_to(group, MAIN_MEMBER);
        return;
    }
    /* A change of program waits for the packets that were under way, so this count is final. */
    take_losses(group);
    close(group->selector_fd);
    group->selector_fd = fd;
}

void fanout_group_return_to_main(struct fanout_group *group)
{
    pthread_mutex_lock(&group->lock);
    if (group->is_read)
        replace_selector(group);
    pthread_mutex_unlock(&group->lock);
}

uint64_t fanout_group_missed(struct fanout_group *group)
{
    pthread_mutex_lock(&group->lock);
    take_losses(group);
    uint64_t missed = group->missed;
    pthread_mutex_unlock(&group->lock);
    return missed;
}
