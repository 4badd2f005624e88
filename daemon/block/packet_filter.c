#include "block/packet_filter.h"

#include <string.h>

/* libpcap's own check lets through jumps back, and codes at which its interpreter aborts. */
static bool is_harmless(struct bpf_insn step)
{
    unsigned mode = BPF_MODE(step.code);
    unsigned operation = BPF_OP(step.code);
    if (step.code > UINT8_MAX)
        return false;
    switch (BPF_CLASS(step.code)) {
    case BPF_LD:
        if (mode == BPF_ABS || mode == BPF_IND)
            return BPF_SIZE(step.code) <= BPF_B;
        return BPF_SIZE(step.code) == BPF_W &&
               (mode == BPF_IMM || mode == BPF_MEM || mode == BPF_LEN);
    case BPF_LDX:
        if (mode == BPF_MSH)
            return BPF_SIZE(step.code) == BPF_B;
        return BPF_SIZE(step.code) == BPF_W &&
               (mode == BPF_IMM || mode == BPF_MEM || mode == BPF_LEN);
    case BPF_ALU:
        return operation <= BPF_XOR && step.code != (BPF_ALU | BPF_NEG | BPF_X);
    case BPF_JMP:
        if (operation == BPF_JA)
            return step.code == (BPF_JMP | BPF_JA) && step.k < PACKET_FILTER_STEPS;
        return operation <= BPF_JSET;
    default:
        return step.code == BPF_ST || step.code == BPF_STX || step.code == (BPF_RET | BPF_K) ||
               step.code == (BPF_RET | BPF_A) || step.code == (BPF_MISC | BPF_TAX) ||
               step.code == (BPF_MISC | BPF_TXA);
    }
}

/* Of a valid program, whose jumps all go forward. */
static unsigned longest_path(const struct bpf_insn steps[], size_t count)
{
    unsigned from[PACKET_FILTER_STEPS] = {0};
    for (size_t i = count; i--;) {
        const unsigned *next = &from[i + 1];
        if (BPF_CLASS(steps[i].code) == BPF_RET)
            from[i] = 1;
        else if (BPF_CLASS(steps[i].code) != BPF_JMP)
            from[i] = 1 + next[0];
        else if (BPF_OP(steps[i].code) == BPF_JA)
            from[i] = 1 + next[steps[i].k];
        else
            from[i] = 1 + MAX(next[steps[i].jt], next[steps[i].jf]);
    }
    return from[0];
}

int packet_filter_set(struct packet_filter *filter, const struct bpf_insn steps[], size_t count,
                      struct error *error)
{
    if (!count || count > PACKET_FILTER_STEPS)
        return fail_usage(error, "a filter has from 1 to %d instructions", PACKET_FILTER_STEPS);
    for (size_t i = 0; i < count; i++)
        if (!is_harmless(steps[i]))
            return fail_usage(error, "the filter's instruction %zu is unknown, or jumps back", i);
    if (!bpf_validate(steps, (int)count))
        return fail_usage(error, "the filter is not a valid BPF program");
    memcpy(filter->steps, steps, count * sizeof *steps);
    filter->longest_path = longest_path(steps, count);
    return 0;
}
