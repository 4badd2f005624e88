#include <unistd.h>

#include "base/clock.h"
#include "block/spool.h"
#include "check.h"

struct reader {
    counter bytes;
    atomic_bool damaged;
    int blocker; /* if not 0, it reads this descriptor first */
    atomic_bool blocked;
};

static size_t drain(void *context, const uint8_t *records, size_t size_bytes)
{
    struct reader *reader = context;
    char byte;
    reader->blocked = reader->blocker != 0;
    if (reader->blocker && read(reader->blocker, &byte, 1) < 0)
        return 0;
    for (size_t at = 0; at < size_bytes; at++)
        if (records[at] != (reader->bytes + at) % 251)
            reader->damaged = true;
    counter_add(&reader->bytes, size_bytes);
    return size_bytes;
}

static void open_spool(struct spool *spool, struct reader *reader, size_t batch_bytes)
{
    struct error error;
    struct spool_settings settings = {"drain", 64 * KIB, batch_bytes, drain, reader, NULL};
    assert_int_equal(spool_open(spool, &settings, &error), 0);
}

static bool put(struct spool *spool, size_t size)
{
    struct sink_batch batch = {{.count = 1}, .ends = {(uint32_t)size}};
    spool_commit(spool, &batch);
    if (!batch.committed)
        return false;
    for (size_t at = 0; at < size; at++)
        spool_at(spool, batch.place)[at] = (uint8_t)((batch.place + at) % 251);
    spool_publish(spool, batch.place, size);
    return true;
}

static void wait_until_drained(const struct spool *spool, const struct reader *reader)
{
    while (counter_get(&reader->bytes) < spool->reserved)
        clock_sleep(MS);
}

TEST(records_cross_the_end_of_the_ring_whole)
{
    struct spool spool;
    struct reader reader = {0};
    unsigned short seed[3] = {1};
    open_spool(&spool, &reader, 8 * KIB);
    while (spool.reserved < 4 * MIB)
        if (!put(&spool, 1 + random_below(seed, 9000)))
            clock_sleep(10 * US);
    spool_flush(&spool);
    wait_until_drained(&spool, &reader);
    assert_true(spool_close(&spool));
    assert_int_equal(reader.bytes, spool.reserved);
    assert_false(reader.damaged);
}

TEST(less_than_a_batch_is_drained_all_the_same)
{
    struct spool spool;
    struct reader reader = {0};
    open_spool(&spool, &reader, 32 * KIB);
    assert_true(put(&spool, 10));
    wait_until_drained(&spool, &reader);
    assert_true(spool_close(&spool));
    assert_int_equal(reader.bytes, 10);
}

TEST(a_blocked_thread_bounds_the_backlog_and_can_be_ended)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    struct spool spool;
    struct reader reader = {.blocker = ends[0]};
    open_spool(&spool, &reader, 1);
    while (put(&spool, KIB))
        continue;
    assert_int_equal(spool.reserved, 64 * KIB);
    while (!reader.blocked)
        clock_sleep(MS);
    assert_true(spool_close(&spool));
    assert_int_equal(reader.bytes, 0);
    close(ends[0]);
    close(ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_cross_the_end_of_the_ring_whole),
        cmocka_unit_test(less_than_a_batch_is_drained_all_the_same),
        cmocka_unit_test(a_blocked_thread_bounds_the_backlog_and_can_be_ended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
