/* Device code: GCC's kernel-address instrumentation calls these before each access to memory, and
 * the linker puts the last ones before the C library's. They pass it on to the back end. */
#define GPUCAP_UNCHECKED __attribute__((no_sanitize_address, visibility("hidden")))

static __attribute__((no_sanitize_address)) void gpucap_check(const void *place, size_t size,
                                                              size_t alignment, int writes)
{
    if (gpucap_call && size)
        gpucap_call->check(place, size, alignment, writes, gpucap_packet_index);
}

/* The compiler uses the call for 16 bytes on anything that is aligned to 8. */
#define GPUCAP_CHECKS(size)                                                                        \
    GPUCAP_UNCHECKED void __asan_load##size##_noabort(void *place)                                 \
    {                                                                                              \
        gpucap_check(place, size, (size) < 8 ? (size) : 8, 0);                                     \
    }                                                                                              \
    GPUCAP_UNCHECKED void __asan_store##size##_noabort(void *place)                                \
    {                                                                                              \
        gpucap_check(place, size, (size) < 8 ? (size) : 8, 1);                                     \
    }

GPUCAP_CHECKS(1)
GPUCAP_CHECKS(2)
GPUCAP_CHECKS(4)
GPUCAP_CHECKS(8)
GPUCAP_CHECKS(16)

GPUCAP_UNCHECKED void __asan_loadN_noabort(void *place, long size)
{
    gpucap_check(place, (size_t)size, 1, 0);
}

GPUCAP_UNCHECKED void __asan_storeN_noabort(void *place, long size)
{
    gpucap_check(place, (size_t)size, 1, 1);
}

GPUCAP_UNCHECKED void __asan_handle_no_return(void)
{
}

void *__real_memcpy(void *to, const void *from, size_t size);
void *__real_memset(void *to, int value, size_t size);
int __real_memcmp(const void *one, const void *other, size_t size);

GPUCAP_UNCHECKED void *__wrap_memcpy(void *to, const void *from, size_t size)
{
    gpucap_check(from, size, 1, 0);
    gpucap_check(to, size, 1, 1);
    return __real_memcpy(to, from, size);
}

GPUCAP_UNCHECKED void *__wrap_memset(void *to, int value, size_t size)
{
    gpucap_check(to, size, 1, 1);
    return __real_memset(to, value, size);
}

GPUCAP_UNCHECKED int __wrap_memcmp(const void *one, const void *other, size_t size)
{
    gpucap_check(one, size, 1, 0);
    gpucap_check(other, size, 1, 0);
    return __real_memcmp(one, other, size);
}
