/* Seeded pushes and pops, against a count of each key. */
#include "base/sorted_queue.h"
#include "check.h"

#define STEPS 20000

TEST(keys_come_out_in_order_while_the_ring_wraps_and_grows)
{
    static uint32_t counts[STEPS];
    struct sorted_queue queue = {0};
    unsigned short seed[3] = {3};
    uint32_t lowest = 0;
    size_t most_late = 0;
    for (uint32_t step = 0; step < STEPS; step++) {
        uint32_t lateness = random_below(seed, 10) ? 0 : random_below(seed, 2000);
        uint32_t key = step - MIN(step - lowest, lateness);
        uint32_t *item = must(malloc(sizeof *item));
        *item = key;
        sorted_queue_push(&queue, (struct heap_entry){key, 0, item});
        counts[key]++;
        most_late = MAX(most_late, queue.late.count);
        if (random_below(seed, 3))
            continue;
        while (!counts[lowest])
            lowest++;
        counts[lowest]--;
        assert_int_equal(sorted_queue_first(&queue)->key, lowest);
        item = sorted_queue_pop(&queue).item;
        assert_int_equal(*item, lowest);
        free(item);
    }
    assert_in_range(most_late, 100, STEPS / 10);
    sorted_queue_clear(&queue);
    assert_null(sorted_queue_first(&queue));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_come_out_in_order_while_the_ring_wraps_and_grows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
