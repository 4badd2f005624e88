#include "base/clock.h"
#include "capture/store/losses.h"
#include "check.h"

#define LOSSES 1000

static uint64_t time_of(uint64_t number)
{
    return UINT64_C(1800000000) * SECOND + number * number * SECOND;
}

TEST(joining_periods_hides_no_loss)
{
    struct error error;
    char *folder = file_make_folder(&error);
    struct capture_settings capture = {.path = file_join(folder, "all.pcap")};
    for (uint64_t i = 0; i < LOSSES; i++) {
        struct losses fresh = {0};
        struct loss_period period = {time_of(i), time_of(i), .count = UINT32_MAX};
        TEXT_SET(period.cause, i % 3 ? "write_error" : "queue_full");
        losses_add(&fresh, period);
        assert_true(losses_save(&fresh, &capture, 0));
    }
    struct losses losses = {0};
    assert_int_equal(losses_load(&losses, &capture, &error), 0);
    uint64_t total = 0;
    for (size_t i = 0; i < losses.count; i++)
        total += losses.periods[i].count;
    assert_int_equal(total, (uint64_t)LOSSES * UINT32_MAX);
    for (uint64_t i = 0; i < LOSSES; i++) {
        bool is_told = false;
        for (const struct loss_period *each = losses.periods; each < losses.periods + losses.count;
             each++)
            is_told |= each->first_ns <= time_of(i) && time_of(i) <= each->last_ns &&
                       (*each->cause == 'q') == (i % 3 == 0);
        assert_true(is_told);
    }
    file_remove_folder(folder);
    capture_clear(&capture);
    free(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(joining_periods_hides_no_loss)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
