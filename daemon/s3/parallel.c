#include "s3/parallel.h"

#include "base/clock.h"
#include "base/doorbell.h"
#include "base/thread.h"

#define TICK_NS (200 * MS)

struct run {
    struct doorbell doorbell;
    const struct s3_tasks *tasks;
    atomic_size_t next;
    atomic_uint ended;
};

static void *work(void *argument)
{
    struct run *run = argument;
    const struct s3_tasks *tasks = run->tasks;
    struct s3_client *client = s3_client_new(tasks->s3);
    for (size_t number; (number = run->next++) < tasks->count;)
        if (!tasks->run(tasks->context, client, number))
            run->next = tasks->count;
    s3_client_free(client);
    run->ended++;
    doorbell_ring(&run->doorbell);
    return NULL;
}

void s3_run_tasks(const struct s3_tasks *tasks)
{
    struct run run = {.tasks = tasks};
    struct thread threads[S3_THREADS_MOST] = {0};
    unsigned started = 0;
    while (started < MIN(tasks->thread_count, tasks->count) &&
           thread_start(&threads[started], "s3", work, &run, &(struct error){0}) == 0)
        started++;
    if (!started && tasks->count)
        work(&run);
    for (uint32_t ticket; ticket = doorbell_ticket(&run.doorbell), run.ended < started;) {
        tasks->tick(tasks->context);
        doorbell_wait(&run.doorbell, ticket, 0, TICK_NS);
    }
    while (started)
        thread_join(&threads[--started]);
}
