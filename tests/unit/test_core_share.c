#include "base/clock.h"
#include "check.h"
#include "pipeline/core_share.h"

#define PERIOD_NS (50 * MS)
#define OWN_CORES 9

struct host {
    struct core_share share;
    uint64_t now_ns;
    uint64_t others_ns;
    uint64_t own_ns;
};

/* The other threads use so many tenths of a core, for so many periods. */
static unsigned pass(struct host *host, unsigned tenths, unsigned periods)
{
    unsigned cores = 0;
    while (periods--) {
        host->now_ns += PERIOD_NS;
        host->own_ns += OWN_CORES * PERIOD_NS;
        host->others_ns += tenths * PERIOD_NS / 10;
        cores = core_share_update(&host->share, host->now_ns, host->own_ns + host->others_ns,
                                  host->own_ns);
    }
    return cores;
}

TEST(writers_get_cores_at_once_and_return_one_a_second)
{
    struct host host = {.others_ns = 60 * SECOND};
    assert_int_equal(pass(&host, 2, 1), 0);
    assert_int_equal(pass(&host, 2, 100), 0);
    assert_int_equal(pass(&host, 48, 1), 5);
    assert_int_equal(pass(&host, 0, 19), 5);
    assert_int_equal(pass(&host, 0, 1), 4);
    assert_int_equal(pass(&host, 20, 200), 2);
    assert_int_equal(pass(&host, 0, 40), 0);
}

TEST(the_time_of_a_thread_that_ends_is_not_taken_for_a_writers)
{
    struct host host = {0};
    pass(&host, 0, 100);
    host.own_ns -= 5 * SECOND;
    host.others_ns += 5 * SECOND;
    assert_int_equal(pass(&host, 0, 2), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writers_get_cores_at_once_and_return_one_a_second),
        cmocka_unit_test(the_time_of_a_thread_that_ends_is_not_taken_for_a_writers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
