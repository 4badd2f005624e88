/* Preloaded, it tells one process that it may use six cores, so that it starts helpers. */
#define _GNU_SOURCE
#include <sched.h>
#include <stdlib.h>

#define CORES 6

__attribute__((constructor)) static void spare_children(void)
{
    unsetenv("LD_PRELOAD");
}

int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *cores)
{
    (void)pid;
    CPU_ZERO_S(size, cores);
    for (int core = 0; core < CORES; core++)
        CPU_SET_S(core, size, cores);
    return 0;
}
