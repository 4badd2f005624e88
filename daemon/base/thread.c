#include "base/thread.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"

/* One that debuggers pass on without stopping. */
#define INTERRUPT_SIGNAL SIGURG
/* A lower one spares no more packets, and holds up longer a thread that shares the core. */
#define FIRST_NICENESS (-15)

int thread_start(struct thread *thread, const char *name, void *(*run)(void *), void *argument,
                 struct error *error)
{
    sigset_t blocked;
    sigset_t previous;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGTERM);
    sigaddset(&blocked, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    int result = pthread_create(&thread->id, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (result) {
        errno = result;
        return fail_errno(error, "cannot start the thread \"%s\"", name);
    }
    pthread_setname_np(thread->id, name);
    thread->running = true;
    return 0;
}

void thread_join(struct thread *thread)
{
    if (thread->running)
        pthread_join(thread->id, NULL);
    thread->running = false;
}

bool thread_join_within(struct thread *thread, uint64_t patience_ns)
{
    if (!thread->running)
        return true;
    thread->running = false;
    /* In steps, since the wall clock may be set meanwhile. */
    for (uint64_t start = clock_now(); clock_now() - start < patience_ns;) {
        struct timespec until = clock_timespec(clock_read(CLOCK_REALTIME) + 10 * MS);
        if (pthread_timedjoin_np(thread->id, NULL, &until) == 0)
            return true;
    }
    pthread_detach(thread->id);
    return false;
}

static void on_interrupt(int number)
{
    (void)number;
}

bool thread_interrupt_and_join(struct thread *thread, uint64_t patience_ns)
{
    if (!thread->running)
        return true;
    thread->running = false;
    sigaction(INTERRUPT_SIGNAL, &(struct sigaction){.sa_handler = on_interrupt}, NULL);
    for (uint64_t start = clock_now(); clock_now() - start < patience_ns;) {
        pthread_kill(thread->id, INTERRUPT_SIGNAL);
        struct timespec until = clock_timespec(clock_read(CLOCK_REALTIME) + 10 * MS);
        if (pthread_timedjoin_np(thread->id, NULL, &until) == 0)
            return true;
    }
    pthread_detach(thread->id);
    return false;
}

uint64_t thread_cpu_ns(const struct thread *thread)
{
    clockid_t clock;
    struct timespec used;
    if (!thread->running || pthread_getcpuclockid(thread->id, &clock) ||
        clock_gettime(clock, &used))
        return 0;
    return (uint64_t)used.tv_sec * SECOND + (uint64_t)used.tv_nsec;
}

int thread_pin(unsigned core, struct error *error)
{
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
    if (sched_setaffinity(0, sizeof cores, &cores))
        return fail(error, "core %u does not exist, or this process may not use it", core);
    return 0;
}

int thread_check_core(unsigned core, struct error *error)
{
    cpu_set_t before;
    if (sched_getaffinity(0, sizeof before, &before))
        return 0;
    int result = thread_pin(core, error);
    sched_setaffinity(0, sizeof before, &before);
    return result;
}

void thread_go_first(void)
{
    if (getpriority(PRIO_PROCESS, (id_t)gettid()) == 0)
        setpriority(PRIO_PROCESS, (id_t)gettid(), FIRST_NICENESS);
}

unsigned thread_core_count(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) ? 1 : (unsigned)CPU_COUNT(&cores);
}
