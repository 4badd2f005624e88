#include "block/packet_filter.h"
#include "check.h"

/* libpcap aborts at a code that it does not know. Its compiler can use 49. */
TEST(every_code_that_is_accepted_can_be_run)
{
    static const uint8_t data[64];
    struct packet_filter filter = {.interfaces = 1};
    struct error error;
    unsigned accepted = 0;
    for (unsigned code = 0; code <= UINT16_MAX; code++) {
        const struct bpf_insn steps[] = {BPF_STMT(BPF_ST, 1),
                                         {(u_short)code, 0, 0, 1},
                                         BPF_STMT(BPF_RET | BPF_K, 0),
                                         BPF_STMT(BPF_RET | BPF_K, 0)};
        if (packet_filter_set(&filter, steps, COUNT_OF(steps), &error))
            continue;
        accepted++;
        struct packet packet = {data, sizeof data, sizeof data, 0};
        assert_int_equal(packet_filter_passes(&filter, &packet, 0), code == (BPF_RET | BPF_K));
        assert_true(packet_filter_passes(&filter, &packet, 1));
    }
    assert_int_equal(accepted, 49);
}

TEST(cost_is_that_of_the_longer_branch)
{
    const struct bpf_insn steps[] = {BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 1, 0),
                                     BPF_STMT(BPF_JMP | BPF_JA, 2),
                                     BPF_STMT(BPF_LD | BPF_LEN, 0),
                                     BPF_STMT(BPF_RET | BPF_A, 0),
                                     BPF_STMT(BPF_LD | BPF_LEN, 0),
                                     BPF_STMT(BPF_RET | BPF_A, 0)};
    struct packet_filter filter;
    assert_int_equal(packet_filter_set(&filter, steps, COUNT_OF(steps), &(struct error){0}), 0);
    assert_int_equal(filter.longest_path, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_code_that_is_accepted_can_be_run),
        cmocka_unit_test(cost_is_that_of_the_longer_branch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
