#include "base/gang.h"

#include <sched.h>

#include "base/clock.h"

#define LINGER_NS (200 * US)
#define SPINS_BEFORE_YIELD 4096

static void work(struct gang *gang)
{
    for (int left; gang->untaken > 0 && (left = gang->untaken--) > 0; gang->unfinished--)
        gang->task(gang->context, (unsigned)left - 1);
}

static void *help(void *argument)
{
    struct gang *gang = argument;
    for (;;) {
        uint32_t ticket = bell_ticket(&gang->bell);
        if (gang->quitting)
            return NULL;
        bool is_busy = gang->unfinished;
        work(gang);
        bell_wait(&gang->bell, ticket, is_busy ? LINGER_NS : 0, 60 * SECOND);
    }
}

int gang_start(struct gang *gang, const char *name, unsigned helper_count, struct error *error)
{
    for (; gang->helper_count < MIN(helper_count, GANG_MOST); gang->helper_count++)
        if (thread_start(&gang->helpers[gang->helper_count], name, help, gang, error))
            return -1;
    return 0;
}

void gang_stop(struct gang *gang)
{
    gang->quitting = true;
    bell_ring_all(&gang->bell);
    while (gang->helper_count)
        thread_join(&gang->helpers[--gang->helper_count]);
}

void gang_run(struct gang *gang, gang_task *task, void *context, unsigned count)
{
    if (!gang) {
        while (count)
            task(context, --count);
        return;
    }
    gang->task = task;
    gang->context = context;
    gang->unfinished = (int)count;
    gang->untaken = (int)count;
    bell_ring_all(&gang->bell);
    work(gang);
    /* A helper may have lost its core, to this very thread. */
    for (unsigned spins = 1; gang->unfinished; spins++, cpu_relax())
        if (spins % SPINS_BEFORE_YIELD == 0)
            sched_yield();
}
