/* Preloaded, it holds a writer up between making a capture's second file and locking it. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

int flock(int fd, int operation)
{
    static atomic_bool has_waited;
    char link[64];
    char path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (operation & LOCK_EX && readlink(link, path, sizeof path - 1) > 0 &&
        strstr(path, "_00000002.") && !atomic_exchange(&has_waited, 1))
        sleep(2);
    return (int)syscall(SYS_flock, fd, operation);
}
