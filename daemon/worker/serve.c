#include "worker/serve.h"

#include <unistd.h>
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

#include "base/clock.h"
#include "base/thread.h"

#define LINGER_NS (30 * US)
/* A device is polled flat out for this long after its last result, and then more gently. */
#define DEVICE_PATIENCE_NS MS

static struct {
    struct engine engine;
    struct worker_ring *worker_ring;
    struct doorbell *daemon_doorbell;
    bool spin;
    atomic_bool stopping;
    _Atomic uint64_t claimed;
    bool in_turn;
    counter turn; /* the number of the batch whose it is */
    struct doorbell turn_doorbell;
    struct server {
        struct thread thread;
        uint64_t started; /* these two count batches */
        uint64_t finished;
        uint64_t numbers[WORKER_RING_SLOTS]; /* of the batch in each of its slots */
        struct work_times times[WORKER_RING_SLOTS];
    } CACHE_ALIGNED servers[WORKER_RING_SLOTS];
} pool;

void serve_hand_to_daemon(void)
{
#ifdef __SANITIZE_THREAD__
    __tsan_release(&pool.worker_ring);
#endif
}

void serve_take_from_daemon(void)
{
#ifdef __SANITIZE_THREAD__
    __tsan_acquire(&pool.worker_ring);
#endif
}

static void give_up(const struct error *error)
{
    reply_send(&(struct reply){.result = -1, .error = *error}, (struct bytes){0});
    _exit(STATUS_FAILURE);
}

static bool claim(uint64_t *number)
{
    *number = pool.claimed;
    while (*number < counter_get(&pool.worker_ring->submitted))
        if (atomic_compare_exchange_weak(&pool.claimed, number, *number + 1))
            return true;
    return false;
}

bool serve_has_more(void)
{
    const struct server *only = pool.servers;
    return pool.engine.thread_count == 1 &&
           only->started + 1 - only->finished < pool.engine.slot_count &&
           pool.claimed < counter_get(&pool.worker_ring->submitted);
}

void serve_take_turn(unsigned slot)
{
    unsigned slot_count = pool.engine.slot_count;
    uint64_t number = pool.servers[slot / slot_count].numbers[slot % slot_count];
    for (uint32_t ticket;
         ticket = doorbell_ticket(&pool.turn_doorbell), counter_get(&pool.turn) != number;)
        doorbell_wait(&pool.turn_doorbell, ticket, LINGER_NS, SECOND);
}

static void pass_turn(unsigned slot)
{
    serve_take_turn(slot);
    counter_add(&pool.turn, 1);
    doorbell_ring_all(&pool.turn_doorbell);
}

/* Returns whether anything moved. */
static bool step(struct server *server)
{
    unsigned slot_count = pool.engine.slot_count;
    unsigned first_slot = (unsigned)(server - pool.servers) * slot_count;
    struct worker_ring_slot *slots = pool.worker_ring->slots;
    struct error error;
    bool moved = false;

    unsigned slot = server->started % slot_count;
    if (server->started - server->finished < slot_count && claim(&server->numbers[slot])) {
        const struct batch *batch = &slots[server->numbers[slot] % WORKER_RING_SLOTS].batch;
        serve_take_from_daemon();
        server->times[slot].taken_ns = clock_now();
        if (backend.start(first_slot + slot, batch, &error))
            give_up(&error);
        if (pool.in_turn)
            pass_turn(first_slot + slot);
        server->times[slot].started_ns = clock_now();
        server->started++;
        moved = true;
    }
    for (; server->finished < server->started; server->finished++) {
        slot = server->finished % slot_count;
        int finished = backend.finished ? backend.finished(first_slot + slot, &error) : 1;
        if (finished < 0)
            give_up(&error);
        if (!finished)
            break;
        uint64_t number = server->numbers[slot];
        server->times[slot].finished_ns = clock_now();
        slots[number % WORKER_RING_SLOTS].times = server->times[slot];
        serve_hand_to_daemon();
        counter_set(&slots[number % WORKER_RING_SLOTS].done, number + 1);
        doorbell_ring(pool.daemon_doorbell);
        moved = true;
    }
    return moved;
}

static void *run(void *argument)
{
    struct server *server = argument;
    struct doorbell *work = &pool.worker_ring->work;
    bool spin = pool.spin && server == pool.servers;
    for (uint64_t moved_ns = clock_now();;) {
        uint32_t ticket = doorbell_ticket(work);
        if (pool.stopping)
            return NULL;
        if (step(server))
            moved_ns = clock_now();
        else if (server->started == server->finished)
            doorbell_wait(work, ticket, spin ? SECOND : LINGER_NS, SECOND);
        else if (!spin && clock_now() - moved_ns > DEVICE_PATIENCE_NS)
            doorbell_wait(work, ticket, 0, clock_backoff(clock_now() - moved_ns, MS));
    }
}

int serve_start(const struct engine *engine, bool in_turn, struct worker_ring *worker_ring,
                struct doorbell *daemon_doorbell, bool spin, struct error *error)
{
    pool.engine = *engine;
    pool.worker_ring = worker_ring;
    pool.daemon_doorbell = daemon_doorbell;
    pool.spin = spin;
    pool.stopping = false;
    pool.claimed = pool.turn = 0;
    pool.in_turn = in_turn;
    for (unsigned i = 0; i < engine->thread_count; i++)
        if (thread_start(&pool.servers[i].thread, "judge", run, &pool.servers[i], error))
            return -1;
    return 0;
}

void serve_stop(void)
{
    pool.stopping = true;
    doorbell_ring_all(&pool.worker_ring->work);
    for (unsigned i = 0; i < pool.engine.thread_count; i++)
        thread_join(&pool.servers[i].thread);
}
