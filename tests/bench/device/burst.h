/* Compiled at run time, before the function `accepts` that translate.c writes: the CPU loop's
 * filter over a whole burst, so that the expression is inlined and costs no call. */
#include <rules/device/bpf.h>

BPF_FUNCTION(accepts);

uint64_t filter_burst(const uint8_t *const frames[], const uint32_t sizes[], unsigned count)
{
    uint64_t accepted = 0;
    for (unsigned i = 0; i < count; i++)
        accepted |= (uint64_t)accepts(frames[i], sizes[i], sizes[i]) << i;
    return accepted;
}
