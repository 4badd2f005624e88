/* Preloaded, it shifts one process's wall clock and the kernel's stamps as libpcap gives them. The
 * file that STEPPED_CLOCK names holds the two shifts in seconds, which a test changes at will. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

struct shifts {
    int64_t clock;
    int64_t stamps;
};

/* libpcap's, whose headers a host that only runs the tests may lack. */
struct header {
    struct timeval time;
    uint32_t lengths[2];
};
typedef void handler(void *user, const struct header *header, const void *data);

struct call {
    handler *take;
    void *user;
};

int pcap_dispatch(void *handle, int count, handler *take, void *user);

static const volatile struct shifts *shifts = &(struct shifts){0};

__attribute__((constructor)) static void map_shifts(void)
{
    const char *path = getenv("STEPPED_CLOCK");
    int fd = path ? open(path, O_RDONLY) : -1;
    if (fd < 0)
        abort();
    shifts = mmap(NULL, sizeof *shifts, PROT_READ, MAP_SHARED, fd, 0);
    close(fd);
    unsetenv("LD_PRELOAD");
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_REALTIME)
        now->tv_sec += shifts->clock;
    return result;
}

static void take_shifted(void *user, const struct header *header, const void *data)
{
    const struct call *call = user;
    struct header shifted = *header;
    shifted.time.tv_sec += shifts->stamps;
    call->take(call->user, &shifted, data);
}

int pcap_dispatch(void *handle, int count, handler *take, void *user)
{
    __typeof__(pcap_dispatch) *real = dlsym(RTLD_NEXT, "pcap_dispatch");
    return real(handle, count, take_shifted, &(struct call){take, user});
}
