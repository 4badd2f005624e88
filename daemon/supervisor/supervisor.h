/* The thread that does all the waiting on workers: it installs new rule sets, deals with faults
 * and keeps a standby warm. The main thread and the datapath thus never block on one. */
#pragma once

#include "datapath/datapath.h"
#include "supervisor/dry_run.h"
#include "supervisor/requests.h"
#include "supervisor/standby.h"

/* What other threads may read, under the lock. */
struct standing {
    struct ruleset *ruleset;
    struct machine machine;
    char device[128];
    char no_gpu[512];
    char no_standby[512];
    bool lost_gpu;
    pid_t worker;
    pid_t standby;
    uint64_t faults;
    uint64_t down_since_ns; /* 0 while a worker is judging */
    char down_cause[512];
    uint64_t aside;
    char aside_causes[MAX_RULES][256]; /* by kernel */
};

/* The faults of late, as far as no replay has explained them. */
struct recent_faults {
    uint64_t latest_ns;
    unsigned setbacks; /* of any kind; they space out the restarts */
    unsigned strikes;  /* those that a filter or the GPU may have caused */
    uint64_t suspects; /* the kernels that were running at every strike */
};

struct supervisor;
typedef int supervisor_task(struct supervisor *supervisor, void *context, struct error *error);

struct order {
    supervisor_task *task;
    void *context;
    struct error *error;
    int result;
    bool done;
};

struct supervisor {
    struct standby standby;
    struct datapath *datapath;
    const struct inputs *inputs;
    struct sample sample;
    struct thread thread;
    reload_check *check; /* may be NULL */
    void *check_context;
    int wake_fd; /* an eventfd */
    atomic_bool quitting;
    atomic_bool gave_up; /* a fault has ended the run */

    /* The thread's own, once it runs. */
    struct worker_instance *active;
    struct worker_instance *retiring;
    struct recent_faults recent_faults;
    bool is_installing; /* another thread is opening the next worker instance's sinks */
    bool fault_is_known;
    bool fault_is_a_strike;
    struct error fault;
    uint64_t retry_ns;

    pthread_mutex_t lock; /* the pipeline's: for all of the below, and rule sets' users */
    pthread_cond_t order_done;
    struct standing standing;
    struct sink_registry sink_registry;
    struct order *order;
    bool takes_orders;
};

/* Main thread, with the standby, the datapath and the inputs set. Makes the first worker instance,
 * which takes over the rule set; that is not connected yet. */
int supervisor_open(struct supervisor *supervisor, struct ruleset *ruleset, struct paths *includes,
                    struct error *error);
int supervisor_start(struct supervisor *supervisor, struct error *error);

/* Any thread. Has the task run on the supervisor's thread, and returns its result. */
int supervisor_ask(struct supervisor *supervisor, supervisor_task *task, void *context,
                   struct error *error);

/* Any thread, one at a time. Tries the rule set, connects it and swaps it in, and returns when that
 * is over; one that extends another is only swapped in. The caller's thread does the connecting, so
 * a disk that stalls holds up no recovery from a fault. The caller still releases its own use of
 * the rule set. */
int supervisor_install(struct supervisor *supervisor, struct ruleset *ruleset,
                       const struct settings *settings, struct error *error);

/* Main thread, once the datapath has ended. Ends the thread and the workers. */
void supervisor_stop(struct supervisor *supervisor);
void supervisor_clear(struct supervisor *supervisor);

/* For supervisor_ask, at the end: writes the user buffers that are to be saved. */
supervisor_task buffer_transfer_save;

/* For supervisor_ask, with a struct buffer_move. */
supervisor_task buffer_transfer_move;

/* The rest is between supervisor.c, recovery.c and buffer_transfer.c. */

/* For a task: returns once the active worker is idle, as it then stays until the task ends. Fails
 * if it has a fault. */
int supervisor_hold(struct supervisor *supervisor, struct error *error);

/* For a task: gives `next` the content of those user buffers that it shares with the active one. */
int buffer_transfer_hand_over(struct supervisor *supervisor, struct worker_instance *next,
                              struct error *error);

/* Records, and raises the event, that a fault has undone what kernels did to their buffers. */
void buffer_transfer_tell_of_reset(const struct supervisor *supervisor, struct ruleset *ruleset);

/* Makes `next` the active worker instance. On failure the run is over, and `next` has been freed.
 */
int supervisor_swap(struct supervisor *supervisor, struct worker_instance *next,
                    struct error *error);

/* Takes one step towards replacing an active worker instance that has halted. */
void recovery_step(struct supervisor *supervisor);

/* Ends the worker of an active worker instance that has a fault, and reports that, once. */
void recovery_acknowledge(struct supervisor *supervisor);
