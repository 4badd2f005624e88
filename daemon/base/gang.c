#include "base/gang.h"

#include <sched.h>

#include "base/clock.h"

#define LINGER_NS (200 * US)
#define SPINS_BEFORE_YIELD 4096

static void work(struct gang *gang, unsigned member)
{
    unsigned done = 0;
    for (unsigned i = 0; i < gang->member_count; i++) {
        unsigned share = (member + i) % gang->member_count;
        atomic_int *untaken = &gang->shares[share].untaken;
        for (int left; *untaken > 0 && (left = (*untaken)--) > 0; done++)
            gang->task(gang->context, (unsigned)(left - 1) * gang->member_count + share);
    }
    if (done)
        gang->unfinished -= done;
}

static void *help(void *argument)
{
    struct gang *gang = argument;
    for (unsigned member = ++gang->joined;;) {
        uint32_t ticket = bell_ticket(&gang->bell);
        if (gang->quitting)
            return NULL;
        bool is_busy = gang->unfinished;
        work(gang, member);
        bell_wait(&gang->bell, ticket, is_busy ? LINGER_NS : 0, 60 * SECOND);
    }
}

int gang_start(struct gang *gang, const char *name, unsigned helper_count, struct error *error)
{
    gang->member_count = MIN(helper_count, GANG_MOST) + 1;
    for (; gang->helper_count + 1 < gang->member_count; gang->helper_count++)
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
    gang->unfinished = count;
    for (unsigned i = 0; i < gang->member_count; i++)
        gang->shares[i].untaken = (int)((count + gang->member_count - 1 - i) / gang->member_count);
    bell_ring_all(&gang->bell);
    work(gang, 0);
    gang_await(&gang->unfinished, 0);
}

void gang_await(const atomic_uint *word, unsigned value)
{
    /* The other may have lost its core, to this very thread. */
    for (unsigned spins = 1; *word != value; spins++, cpu_relax())
        if (spins % SPINS_BEFORE_YIELD == 0)
            sched_yield();
}
