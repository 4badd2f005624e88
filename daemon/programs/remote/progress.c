#include "programs/remote/progress.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

#define PAUSE_NS (200 * MS)

void progress_show(const char *things, uint64_t done, uint64_t total)
{
    static uint64_t shown_ns;
    static const char *shown;
    if (things == shown && clock_now() - shown_ns < PAUSE_NS)
        return;
    shown = things;
    shown_ns = clock_now();
    if (isatty(STDERR_FILENO))
        log_progress("%3.0f%%, %" PRIu64 " of %" PRIu64 " %s",
                     100 * (double)MIN(done, total) / (double)MAX(total, 1), MIN(done, total),
                     total, things);
}
