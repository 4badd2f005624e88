#include "search.h"

#include "trial.h"

#define PROBE_NS (500 * MS)
#define RESOLUTION 0.02
#define FIRST_PROBE_STEP 0.04
#define LEAST_MPPS 0.0001
/* A trial may miss this much more than the control, so that a host's pauses do not fail it. What it
 * misses is never counted as delivered. */
#define MISSED_SHARE 0.01
#define MOST_CONTROL_SHARE 0.04

/* The result of a trial is in the search's list. Returns NULL on failure. */
static const struct measurement *try_rate(struct testbed *testbed, struct trial_plan plan,
                                          double mpps, struct search *search, struct error *error)
{
    if (mpps < LEAST_MPPS || search->trial_count == COUNT_OF(search->trials)) {
        fail(error, "there is no rate at which nothing is lost; --rate max shows what is");
        return NULL;
    }
    struct measurement *result = &search->trials[search->trial_count++];
    plan.load.mpps = mpps;
    return trial_run(testbed, &plan, result, error) ? NULL : result;
}

/* Takes steps that double until one rate has passed and another has failed, and then halves the
 * gap. With `may_rise` false, the first rate is the most that it tries. */
static int close_in(struct testbed *testbed, struct trial_plan plan, double mpps, double step,
                    bool may_rise, struct search *search, struct error *error)
{
    double passed = 0;
    double failed = may_rise ? INFINITY : mpps;
    while (failed > passed * (1 + RESOLUTION) * (1 + 1e-9)) {
        const struct measurement *result = try_rate(testbed, plan, mpps, search, error);
        if (!result)
            return -1;
        if (result->outcome == OUTCOME_PASSED) {
            passed = mpps;
            search->best = *result;
        } else {
            failed = mpps;
            search->limit = result->outcome;
        }
        mpps = isinf(failed) ? passed * (1 + step)
               : passed > 0  ? (passed + failed) / 2
                             : failed / (1 + step);
        step = MIN(2 * step, 1);
    }
    return 0;
}

int search_run(struct testbed *testbed, struct search *search, struct error *error)
{
    const struct bench *bench = testbed->scenario->bench;
    struct trial_plan probe = {.duration_ns = MIN(bench->duration_ns, PROBE_NS), .periods = 1};
    struct trial_plan plan = probe;
    struct measurement result;
    plan.load.mpps = UNPACED;
    plan.warms_up = true;
    if (trial_run(testbed, &plan, &result, error))
        return -1;
    search->unpaced_mpps = measurement_mpps(&result).median;
    double estimate = MAX(search->unpaced_mpps, 100 * LEAST_MPPS);

    plan = probe;
    plan.load = (struct load){estimate, .is_control = true};
    if (trial_run(testbed, &plan, &result, error))
        return -1;
    probe.is_judged = true;
    probe.missed_share = MISSED_SHARE + MIN(measurement_missed_share(&result), MOST_CONTROL_SHARE);
    if (close_in(testbed, probe, estimate, FIRST_PROBE_STEP, true, search, error))
        return -1;
    if (bench->duration_ns * bench->repeats == probe.duration_ns)
        return 0;

    plan = probe;
    plan.duration_ns = bench->duration_ns;
    plan.periods = (unsigned)bench->repeats;
    return close_in(testbed, plan, search->best.offered_mpps, RESOLUTION, false, search, error);
}
