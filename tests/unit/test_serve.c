/* The worker's loop, against a back end that holds a batch back whenever it is told of more. */
#include <stdalign.h>

#include "base/clock.h"
#include "check.h"
#include "worker/serve.h"

#define SLOTS 8

static struct {
    struct doorbell daemon_doorbell;
    struct worker_ring *worker_ring;
    uint64_t submitted;
    uint64_t done;
    _Atomic unsigned starts;
    _Atomic unsigned held;
    _Atomic unsigned most_held;
} rig;

static int start(unsigned slot, const struct batch *batch, struct error *error)
{
    (void)slot;
    (void)batch;
    (void)error;
    rig.starts++;
    rig.held = serve_has_more() ? rig.held + 1 : 0;
    if (rig.held > rig.most_held)
        rig.most_held = rig.held;
    return 0;
}

static int finished(unsigned slot, struct error *error)
{
    (void)slot;
    (void)error;
    return !rig.held;
}

const struct backend_ops backend = {.start = start, .finished = finished};

static void submit(uint64_t count)
{
    while (count--)
        worker_ring_submit(rig.worker_ring, rig.submitted++, &(struct batch){0});
}

static void begin(struct engine engine)
{
    struct error error;
    assert_int_equal(
        serve_start(&engine, false, rig.worker_ring, &rig.daemon_doorbell, false, &error), 0);
}

/* Waits until at most so many batches are in flight. One that is held for ever fails it. */
static void drain(uint64_t most)
{
    for (uint64_t deadline = clock_now() + 20 * SECOND; rig.submitted - rig.done > most;) {
        uint32_t ticket = doorbell_ticket(&rig.daemon_doorbell);
        if (worker_ring_is_done(rig.worker_ring, rig.done))
            rig.done++;
        else
            doorbell_wait(&rig.daemon_doorbell, ticket, 0, SECOND);
        assert_true(clock_now() < deadline);
    }
}

static int set_up(void **state)
{
    (void)state;
    memset(&rig, 0, sizeof rig);
    rig.worker_ring = aligned_alloc(alignof(struct worker_ring), sizeof *rig.worker_ring);
    memset(rig.worker_ring, 0, sizeof *rig.worker_ring);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    serve_stop();
    free(rig.worker_ring);
    return 0;
}

TEST(the_last_batch_that_waits_is_told_of_no_more)
{
    submit(3);
    begin((struct engine){1, SLOTS});
    drain(0);
    assert_int_equal(rig.most_held, 2);
}

TEST(nor_is_the_batch_that_takes_the_last_slot)
{
    submit(WORKER_RING_SLOTS);
    begin((struct engine){1, SLOTS});
    drain(0);
    assert_int_equal(rig.most_held, SLOTS - 1);
}

TEST(nor_is_any_if_another_thread_could_take_the_next)
{
    submit(WORKER_RING_SLOTS);
    begin((struct engine){2, SLOTS});
    drain(0);
    assert_int_equal(rig.most_held, 0);
}

TEST(no_batch_is_held_for_ever_however_they_come)
{
    unsigned short seed[3] = {1, 2, 3};
    submit(2);
    begin((struct engine){1, SLOTS});
    for (unsigned round = 0; round < 2000; round++) {
        uint32_t burst = 1 + random_below(seed, WORKER_RING_SLOTS);
        drain(random_below(seed, WORKER_RING_SLOTS - burst + 1));
        submit(burst);
    }
    drain(0);
    assert_int_equal(rig.starts, rig.submitted);
    assert_in_range(rig.most_held, 1, SLOTS - 1);
}

#define RIGGED(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(the_last_batch_that_waits_is_told_of_no_more),
        RIGGED(nor_is_the_batch_that_takes_the_last_slot),
        RIGGED(nor_is_any_if_another_thread_could_take_the_next),
        RIGGED(no_batch_is_held_for_ever_however_they_come),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
