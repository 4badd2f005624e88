#include "programs/client/loss_report.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "config/moment.h"

static void warn_of_loss(const struct loss_period *sum, const char *sensor)
{
    char *first = moment_text(sum->first_ns);
    char *last = moment_text(sum->last_ns);
    char *who = sensor ? text_format("sensor %s", sensor) : text_copy("the capture");
    if (strcmp(sum->cause, LOSS_RETENTION) == 0)
        log_warning("retention has deleted some or all of the packets up to %s", last);
    else if (strcmp(sum->cause, LOSS_MOVED) == 0 && sensor)
        log_warning("until %s %s had another path or folder, and may have left files there that it "
                    "had not uploaded",
                    last, who);
    else if (strcmp(sum->cause, LOSS_MOVED) == 0)
        log_warning("until %s the capture had another path or folder, whose files were not read. "
                    "To read those, give the earlier settings with -c",
                    last);
    else if (strcmp(sum->cause, LOSS_CRASH) == 0)
        log_warning("%s may lack packets between %s and %s, when gpucapd ended without "
                    "closing its stripes",
                    who, first, last);
    else if (strcmp(sum->cause, LOSS_NOT_UPLOADED) != 0)
        log_warning("%s lost %" PRIu64 " packets (%s) between %s and %s, which might have matched",
                    who, sum->count, sum->cause, first, last);
    else if (sensor)
        log_warning("%s deleted files from between %s and %s before it could upload them", who,
                    first, last);
    free(who);
    free(first);
    free(last);
}

void loss_report(const struct losses *losses, const char *sensor, uint64_t from_ns, uint64_t to_ns)
{
    struct losses by_cause = {0};
    for (size_t i = 0; i < losses->count; i++) {
        const struct loss_period *period = &losses->periods[i];
        if (period->first_ns >= to_ns || period->last_ns < from_ns)
            continue;
        struct loss_period *sum = by_cause.periods;
        while (sum < by_cause.periods + by_cause.count && strcmp(sum->cause, period->cause) != 0)
            sum++;
        if (sum < by_cause.periods + by_cause.count)
            loss_period_join(sum, period);
        else
            by_cause.periods[by_cause.count++] = *period;
    }
    for (size_t i = 0; i < by_cause.count; i++)
        warn_of_loss(&by_cause.periods[i], sensor);
}
