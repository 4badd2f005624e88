#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/subprocess.h"
#include "check.h"

static void end_by_signal(FILE *out, const void *context)
{
    (void)out;
    raise(*(const int *)context);
}

static enum subprocess_end run_until(int signal_number)
{
    return subprocess_run(end_by_signal, &signal_number, 60 * SECOND, &(struct bytes){0},
                          &(struct error){0});
}

/* The child must not inherit a parent's deafness to the alarm. */
TEST(alarm_is_told_from_a_crash)
{
    sigset_t alarms;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    sigprocmask(SIG_BLOCK, &alarms, NULL);
    signal(SIGALRM, SIG_IGN);
    assert_int_equal(run_until(SIGALRM), SUBPROCESS_TOO_SLOW);
    assert_int_equal(run_until(SIGTERM), SUBPROCESS_DIED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(alarm_is_told_from_a_crash),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
