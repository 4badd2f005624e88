/* Preloaded, it makes a listing of the files named all* hang, as on a dead network disk. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <glob.h>
#include <string.h>
#include <unistd.h>

int glob(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found)
{
    while (strstr(pattern, "/all"))
        pause();
    __typeof__(glob) *real = (__typeof__(glob) *)dlsym(RTLD_NEXT, "glob");
    return real(pattern, flags, on_error, found);
}
