/* The table of counters: nothing that is counted may be missing from the JSON or the metrics. */
#include <stdio.h>

#include "check.h"
#include "stats/stats.h"

#define FIRST_NUMBER 1000

static uint64_t number_all(uint64_t counts[], size_t length, uint64_t next)
{
    for (size_t i = 0; i < length; i++)
        counts[i] = next++;
    return next;
}

static unsigned occurrences(const char *text, const char *wanted)
{
    unsigned count = 0;
    for (const char *at = text; (at = strstr(at, wanted)); at++)
        count++;
    return count;
}

static char *metrics_of(const struct stats *stats)
{
    json_t *json = stats_json(stats);
    char *text = stats_metrics(json);
    json_decref(json);
    return text;
}

TEST(each_count_of_each_enum_has_one_sample)
{
    static struct stats stats = {.backend = "cpu", .rule_count = 1, .sink_count = 1};
    uint64_t end = number_all(stats.dropped, DROP_COUNT, FIRST_NUMBER);
    end = number_all(stats.flows, FLOW_COUNT_KINDS, end);
    end = number_all(stats.rules[0].counts, RULE_COUNT_KINDS, end);
    end = number_all(stats.sinks[0].counts.lost, LOSS_COUNT, end);
    end = number_all(stats.tail.lost, LOSS_COUNT, end);
    char *text = metrics_of(&stats);
    for (uint64_t number = FIRST_NUMBER; number < end; number++) {
        char ending[32];
        snprintf(ending, sizeof ending, " %u\n", (unsigned)number);
        assert_int_equal(occurrences(text, ending), 1);
    }
    free(text);
}

TEST(samples_of_a_metric_are_together_and_an_unknown_count_has_none)
{
    static const struct stats stats = {
        .backend = "cpu",
        .missed = COUNT_UNKNOWN,
        .port_count = 2,
        .ports = {{"a", 3, 2, {1, 2}, .counts.missed = COUNT_UNKNOWN},
                  {"b\"", 4, 1, {4}, .counts.missed = 5}},
    };
    char *text = metrics_of(&stats);
    assert_non_null(strstr(text,
                           "# TYPE gpucap_port_queue_packets_total counter\n"
                           "gpucap_port_queue_packets_total{port=\"a\",queue=\"0\"} 1\n"
                           "gpucap_port_queue_packets_total{port=\"a\",queue=\"1\"} 2\n"
                           "gpucap_port_queue_packets_total{port=\"b\\\"\",queue=\"0\"} 4\n"));
    assert_int_equal(occurrences(text, "\ngpucap_port_missed_packets_total{"), 1);
    assert_null(strstr(text, "gpucap_missed_packets_total"));
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_count_of_each_enum_has_one_sample),
        cmocka_unit_test(samples_of_a_metric_are_together_and_an_unknown_count_has_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
