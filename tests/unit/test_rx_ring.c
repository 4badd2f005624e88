#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "block/rx_ring.h"
#include "block/shared.h"
#include "check.h"
#include "config/settings.h"

static struct doorbell doorbell;
static uint8_t buffer[MAX_PACKET_BYTES + 1];

static struct rx_ring *new_rx_ring(const struct packer *packer, bool waits)
{
    uint8_t *arena = memset(allocate(MIB), 0xee, MIB);
    return rx_ring_new(
        &(struct rx_ring_settings){arena, 0, MIB, 3, 1, MS, waits, packer, &doorbell, 0});
}

static void free_rx_ring(struct rx_ring *rx_ring)
{
    free(rx_ring->settings.arena);
    rx_ring_free(rx_ring);
}

static void put(struct rx_ring *rx_ring, uint32_t number, uint32_t size)
{
    struct packet packet = numbered(buffer, number, size, rx_ring->wall_offset + rx_ring->now_ns);
    rx_ring_put(rx_ring, &packet, 1);
}

/* Checks and releases every sealed block. Returns the number that should come next. */
static uint32_t consume(struct rx_ring *rx_ring, uint32_t next)
{
    for (uint64_t n = counter_get(&rx_ring->released); n < counter_get(&rx_ring->sealed); n++) {
        const struct block *block = rx_ring_block(rx_ring, n);
        const struct gpucap_header *header = rx_ring_header(rx_ring, block);
        assert_in_range(block->offset + block->size_bytes, 1, MIB);
        assert_in_range(header->packet_count, 1, BLOCK_PACKETS);
        assert_int_equal(header->packet_count, block->packet_count);
        assert_int_equal(header->port, 3);
        assert_int_equal(header->events, 0);
        assert_int_equal(block_times(header)[0] - block->wall_offset, block->first_ns);
        for (uint32_t i = 0; i < header->packet_count; i++) {
            struct gpucap_info info = block_infos(header)[i];
            const uint8_t *data = (const uint8_t *)header + info.offset;
            assert_int_equal((uintptr_t)data % 16, 0);
            assert_int_equal(info.send_to, 0);
            assert_int_equal(info.wire_length, next++);
            assert_true(is_intact(&(struct packet){data, info.size, info.wire_length, 0}));
            for (uint32_t at = info.size; at % 16; at++)
                assert_int_equal(data[at], 0);
        }
        rx_ring_release(rx_ring, n + 1);
    }
    return next;
}

TEST(every_packer_copies_every_size_and_reads_nothing_beyond_it)
{
    for (const struct packer *const *packer = packers; *packer; packer++) {
        if (!(*packer)->usable()) {
            print_message("skipped the %s packer, which this CPU lacks\n", (*packer)->name);
            continue;
        }
        struct rx_ring *rx_ring = new_rx_ring(*packer, false);
        uint8_t *pages = mmap(NULL, 8 * KIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
        assert_int_equal(mprotect(pages + 4 * KIB, 4 * KIB, PROT_NONE), 0);
        uint32_t next = 0;
        for (uint32_t size = 0; size < 2000; size++) {
            struct packet packet = numbered(pages + 4 * KIB - size, size, size, size);
            rx_ring_put(rx_ring, &packet, 1);
            next = consume(rx_ring, next);
        }
        rx_ring_end(rx_ring);
        assert_int_equal(consume(rx_ring, next), 2000);
        munmap(pages, 8 * KIB);
        free_rx_ring(rx_ring);
    }
}

TEST(a_block_is_sealed_when_full_or_when_due)
{
    struct rx_ring *rx_ring = new_rx_ring(&packer_plain, false);
    uint64_t start_ns = rx_ring->now_ns;
    for (uint32_t number = 0; number <= BLOCK_PACKETS; number++)
        put(rx_ring, number, 64);
    assert_int_equal(consume(rx_ring, 0), BLOCK_PACKETS);

    rx_ring_tick(rx_ring, start_ns + MS - 1, start_ns + MS - 1);
    assert_int_equal(rx_ring->sealed, 1);
    assert_int_equal(rx_ring->watermark_ns, start_ns);
    assert_int_equal(rx_ring_time_to_flush(rx_ring), 1);

    rx_ring_tick(rx_ring, start_ns + MS, start_ns + MS);
    assert_int_equal(consume(rx_ring, BLOCK_PACKETS), BLOCK_PACKETS + 1);
    assert_int_equal(rx_ring->watermark_ns, start_ns + MS);
    free_rx_ring(rx_ring);
}

TEST(a_full_rx_ring_counts_drops_and_recovers)
{
    /* The first runs out of bytes, the second of descriptors. */
    for (uint32_t size = 1500; size; size = size > 1 ? 1 : 0) {
        struct rx_ring *rx_ring = new_rx_ring(&packer_plain, false);
        for (uint32_t number = 0; number < 9000; number++) {
            put(rx_ring, number, size);
            rx_ring_seal(rx_ring);
        }
        assert_int_equal(rx_ring->accepted, size > 1 ? MIB / 1600 : rx_ring->block_mask + 1);
        assert_int_equal(rx_ring->accepted + rx_ring->no_block, 9000);
        assert_int_equal(consume(rx_ring, 0), rx_ring->accepted);
        put(rx_ring, 5000, size);
        rx_ring_seal(rx_ring);
        assert_int_equal(consume(rx_ring, 5000), 5001);
        free_rx_ring(rx_ring);
    }
}

TEST(a_packet_over_the_limit_is_counted_and_its_neighbours_pass)
{
    struct rx_ring *rx_ring = new_rx_ring(&packer_plain, false);
    uint8_t small[2][60];
    struct packet packets[] = {numbered(small[0], 0, 60, 0),
                               {buffer, MAX_PACKET_BYTES + 1, 9, 0},
                               numbered(buffer, 1, MAX_PACKET_BYTES, 0),
                               numbered(small[1], 2, 60, 0)};
    rx_ring_put(rx_ring, packets, COUNT_OF(packets));
    rx_ring_end(rx_ring);
    assert_int_equal(rx_ring->too_long, 1);
    assert_int_equal(consume(rx_ring, 0), 3);
    free_rx_ring(rx_ring);
}

#define STRESS_PACKETS 40000

static void *produce(void *argument)
{
    unsigned short seed[3] = {7};
    for (uint32_t number = 0; number < STRESS_PACKETS; number++) {
        put(argument, number, random_below(seed, number % 1000 ? 400 : MAX_PACKET_BYTES));
        if (random_below(seed, 300) == 0)
            rx_ring_seal(argument);
    }
    rx_ring_end(argument);
    return NULL;
}

TEST(a_waiting_producer_loses_nothing_over_many_laps)
{
    struct rx_ring *rx_ring = new_rx_ring(&packer_plain, true);
    struct thread thread = {0};
    struct error error;
    assert_int_equal(thread_start(&thread, "producer", produce, rx_ring, &error), 0);
    uint32_t next = 0;
    for (bool ended = false; !ended;) {
        uint32_t ticket = doorbell_ticket(&doorbell);
        ended = rx_ring->ended;
        next = consume(rx_ring, next);
        doorbell_wait(&doorbell, ticket, 0, ended ? 0 : SECOND);
    }
    thread_join(&thread);
    assert_int_equal(next, STRESS_PACKETS);
    assert_int_equal(rx_ring->no_block, 0);
    assert_true(rx_ring->position > 10 * MIB);
    free_rx_ring(rx_ring);
}

TEST(nobody_else_can_write_the_arena)
{
    struct shared arena;
    struct shared view;
    struct error error;
    assert_int_equal(shared_create(&arena, "arena", MIB, SHARED_READ_ONLY, &error), 0);
    assert_int_equal(shared_attach(&view, arena.name, dup(arena.fd), SHARED_WRITABLE, &error), -1);
    assert_int_equal(write(arena.fd, "x", 1), -1);
    assert_int_equal(ftruncate(arena.fd, 0), -1);
    assert_int_equal(shared_attach(&view, arena.name, dup(arena.fd), SHARED_READ_ONLY, &error), 0);
    assert_int_equal(mprotect(view.data, MIB, PROT_READ | PROT_WRITE), -1);
    ((uint8_t *)arena.data)[5] = 42;
    assert_int_equal(((volatile uint8_t *)view.data)[5], 42);
    shared_release(&view);
    shared_release(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_packer_copies_every_size_and_reads_nothing_beyond_it),
        cmocka_unit_test(a_block_is_sealed_when_full_or_when_due),
        cmocka_unit_test(a_full_rx_ring_counts_drops_and_recovers),
        cmocka_unit_test(a_packet_over_the_limit_is_counted_and_its_neighbours_pass),
        cmocka_unit_test(a_waiting_producer_loses_nothing_over_many_laps),
        cmocka_unit_test(nobody_else_can_write_the_arena),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
