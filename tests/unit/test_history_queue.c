/* Which of a capture's sinks has its history queue, as reloads replace them. */
#include "check.h"
#include "datapath/history_queue.h"

#define RELOADS 3

/* The first rules, which still have jobs, and the last share a sink. */
static void go_back(uint64_t last_delay_ns, bool first_has_retired)
{
    static struct policy policies[RELOADS];
    static struct worker_channel channels[RELOADS];
    struct history_queues queues = {.history = &(struct history_ring){0}};
    struct sink sinks[] = {{.serial = 1, .lineage = policies}, {.serial = 2, .lineage = policies}};
    for (int i = 0; i < RELOADS; i++) {
        policies[i].named_count = policies[i].sink_count = policies[i].capture_count = 1;
        policies[i].sinks[0] = &sinks[i % 2];
        policies[i].delays_ns[0] = i == RELOADS - 1 ? last_delay_ns : SECOND;
        channels[i].policy = &policies[i];
        channels[i].next_live = i ? &channels[i - 1] : NULL;
        channels[i].unfinished_jobs = 1;
        if (first_has_retired && i == RELOADS - 1)
            channels[1].next_live = NULL;
        history_queues_arrange(&queues, &channels[i]);
        assert_ptr_equal(sinks[0].history_queue->sink, &sinks[i % 2]);
    }
    channels[0].unfinished_jobs = channels[1].unfinished_jobs = 0;
    history_queues_arrange(&queues, &channels[RELOADS - 1]);
    assert_null(sinks[1].history_queue);
    assert_int_equal(sinks[0].history_queue != NULL, last_delay_ns != 0);
    history_queues_clear(&queues);
}

TEST(a_sink_that_a_reload_goes_back_to_gets_the_queue_again)
{
    for (int i = 0; i < 4; i++)
        go_back(i % 2 ? SECOND : 0, i / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sink_that_a_reload_goes_back_to_gets_the_queue_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
