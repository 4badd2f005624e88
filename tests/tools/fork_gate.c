/* Linked into builds with AddressSanitizer. Unlike the C library, GCC's runtime before version 15
 * does not hold its allocator's locks across a fork. A child that inherits one from another thread
 * hangs in its first malloc, so here a fork waits until no other thread is in the allocator. */
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define LOADER_BYTES 0x40000

/* These run before the sanitizer has started. */
#define UNCHECKED __attribute__((no_sanitize("address", "undefined")))

void *sanitizer_malloc(size_t size) __asm__("__interceptor_malloc");
void *sanitizer_calloc(size_t count, size_t size) __asm__("__interceptor_calloc");
void *sanitizer_realloc(void *memory, size_t size) __asm__("__interceptor_realloc");
char *sanitizer_strdup(const char *text) __asm__("__interceptor_strdup");
void sanitizer_free(void *memory) __asm__("__interceptor_free");
void sanitizer_ignore(const void *memory) __asm__("__lsan_ignore_object");

static atomic_int inside;
static atomic_int forks;
static _Thread_local int depth; /* the allocator may call itself, and a fork may call it */

UNCHECKED static void enter(void)
{
    if (depth++)
        return;
    for (inside++; forks; inside++) {
        inside--;
        while (forks)
            sched_yield();
    }
}

/* The check for leaks spares what the dynamic loader allocates, but now cannot see who called. */
UNCHECKED static void *leave(void *result, const void *caller)
{
    if (result && (uintptr_t)caller - _r_debug.r_ldbase < LOADER_BYTES)
        sanitizer_ignore(result);
    if (!--depth)
        inside--;
    return result;
}

UNCHECKED void *malloc(size_t size)
{
    enter();
    return leave(sanitizer_malloc(size), __builtin_return_address(0));
}

UNCHECKED void *calloc(size_t nmemb, size_t size)
{
    enter();
    return leave(sanitizer_calloc(nmemb, size), __builtin_return_address(0));
}

UNCHECKED void *realloc(void *ptr, size_t size)
{
    enter();
    return leave(sanitizer_realloc(ptr, size), __builtin_return_address(0));
}

UNCHECKED char *strdup(const char *s)
{
    enter();
    return leave(sanitizer_strdup(s), __builtin_return_address(0));
}

UNCHECKED void free(void *ptr)
{
    enter();
    sanitizer_free(ptr);
    leave(NULL, NULL);
}

static void close_gate(void)
{
    depth++;
    forks++;
    while (inside)
        sched_yield();
}

static void open_in_parent(void)
{
    depth--;
    forks--;
}

static void open_in_child(void)
{
    depth--;
    forks = 0;
    inside = 0;
}

__attribute__((constructor)) static void install(void)
{
    pthread_atfork(close_gate, open_in_parent, open_in_child);
}
