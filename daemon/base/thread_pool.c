#include "base/thread_pool.h"

#include <sched.h>

#include "base/clock.h"

#define LINGER_NS (200 * US)
#define SPINS_BEFORE_YIELD 4096

static _Thread_local unsigned own_number;

unsigned thread_pool_member(void)
{
    return own_number;
}

static void work(struct thread_pool *thread_pool, unsigned member)
{
    unsigned done = 0;
    for (unsigned i = 0; i < thread_pool->member_count; i++) {
        unsigned share = (member + i) % thread_pool->member_count;
        atomic_int *untaken = &thread_pool->shares[share].untaken;
        for (int left; *untaken > 0 && (left = (*untaken)--) > 0; done++)
            thread_pool->task(thread_pool->context,
                              (unsigned)(left - 1) * thread_pool->member_count + share);
    }
    if (done)
        thread_pool->unfinished -= done;
}

static void *help(void *argument)
{
    struct thread_pool *thread_pool = argument;
    for (own_number = ++thread_pool->joined;;) {
        uint32_t rest_ticket = doorbell_ticket(&thread_pool->rest_doorbell);
        uint32_t ticket = doorbell_ticket(&thread_pool->doorbell);
        if (thread_pool->quitting)
            return NULL;
        if (own_number >= thread_pool_size(thread_pool)) {
            doorbell_wait(&thread_pool->rest_doorbell, rest_ticket, 0, 60 * SECOND);
            continue;
        }
        bool is_busy = thread_pool->unfinished;
        work(thread_pool, own_number);
        doorbell_wait(&thread_pool->doorbell, ticket, is_busy ? LINGER_NS : 0, 60 * SECOND);
    }
}

int thread_pool_start(struct thread_pool *thread_pool, const char *name, unsigned helper_count,
                      struct error *error)
{
    thread_pool->member_count = MIN(helper_count, THREAD_POOL_MOST) + 1;
    for (; thread_pool->helper_count + 1 < thread_pool->member_count; thread_pool->helper_count++)
        if (thread_start(&thread_pool->helpers[thread_pool->helper_count], name, help, thread_pool,
                         error))
            return -1;
    return 0;
}

void thread_pool_stop(struct thread_pool *thread_pool)
{
    thread_pool->quitting = true;
    doorbell_ring_all(&thread_pool->doorbell);
    doorbell_ring_all(&thread_pool->rest_doorbell);
    while (thread_pool->helper_count)
        thread_join(&thread_pool->helpers[--thread_pool->helper_count]);
}

void thread_pool_rest(struct thread_pool *thread_pool, unsigned count)
{
    count = MIN(count, thread_pool->helper_count);
    if (atomic_exchange(&thread_pool->resting, count) > count)
        doorbell_ring_all(&thread_pool->rest_doorbell);
}

void thread_pool_run(struct thread_pool *thread_pool, thread_pool_task *task, void *context,
                     unsigned count)
{
    if (!thread_pool) {
        while (count)
            task(context, --count);
        return;
    }
    thread_pool->task = task;
    thread_pool->context = context;
    thread_pool->unfinished = count;
    for (unsigned i = 0; i < thread_pool->member_count; i++)
        thread_pool->shares[i].untaken =
            (int)((count + thread_pool->member_count - 1 - i) / thread_pool->member_count);
    doorbell_ring_all(&thread_pool->doorbell);
    work(thread_pool, 0);
    thread_pool_await(&thread_pool->unfinished, 0);
}

void thread_pool_pause(unsigned *spins)
{
    /* The other may have lost its core, to this very thread. */
    if (++*spins % SPINS_BEFORE_YIELD == 0)
        sched_yield();
    cpu_relax();
}

void thread_pool_await(const atomic_uint *word, unsigned value)
{
    for (unsigned spins = 0; *word != value;)
        thread_pool_pause(&spins);
}
