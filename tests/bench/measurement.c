#include "measurement.h"

const char *const outcome_names[] = {"passed", "dropped", "backlog", "missed"};

void measurement_add_period(struct measurement *measurement, double packets, uint64_t elapsed_ns,
                            uint64_t cpu_ns)
{
    double mpps = packets / (double)elapsed_ns * 1000;
    unsigned place = measurement->period_count++;
    for (; place && measurement->mpps[place - 1] > mpps; place--)
        measurement->mpps[place] = measurement->mpps[place - 1];
    measurement->mpps[place] = mpps;
    measurement->elapsed_ns += elapsed_ns;
    measurement->cpu_ns += cpu_ns;
}

struct spread measurement_mpps(const struct measurement *measurement)
{
    const double *mpps = measurement->mpps;
    unsigned last = measurement->period_count - 1;
    return (struct spread){mpps[0], (mpps[last / 2] + mpps[(last + 1) / 2]) / 2, mpps[last]};
}
