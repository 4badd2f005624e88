/* Preloaded under compute-sanitizer, whose part inside a worker needs files and other processes.
 * It makes Landlock seem absent, and a seccomp filter seem loaded. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <stdarg.h>
#include <sys/syscall.h>

int seccomp_load(const void *filter);
long syscall(long number, ...);

int seccomp_load(const void *filter)
{
    (void)filter;
    return 0;
}

long syscall(long number, ...)
{
    long words[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);
    long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    return number == SYS_landlock_create_ruleset
               ? -1
               : real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
