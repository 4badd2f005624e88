#include "block/rx_ring.h"

#include "base/clock.h"
#include "base/no_fork.h"
#include "config/settings.h"

/* Smaller blocks than this, on average, run out of descriptors before they run out of bytes. */
#define BYTES_PER_DESCRIPTOR (2 * KIB)
/* A quiet link seals a block a millisecond, and this outlasts a hang. */
#define LEAST_DESCRIPTORS 8192

static size_t size_holding(size_t packet_size)
{
    return block_size(sizeof(struct gpucap_header) + align_up(packet_size, PACKET_ALIGNMENT), 1);
}

struct rx_ring *rx_ring_new(const struct rx_ring_settings *settings)
{
    struct rx_ring *rx_ring = no_fork_allocate(sizeof *rx_ring);
    size_t descriptors = LEAST_DESCRIPTORS;
    while (descriptors * BYTES_PER_DESCRIPTOR < settings->size_bytes)
        descriptors *= 2;
    rx_ring->settings = *settings;
    rx_ring->blocks = no_fork_allocate(descriptors * sizeof *rx_ring->blocks);
    rx_ring->block_mask = descriptors - 1;
    rx_ring->link_number = settings->port;
    rx_ring->link_type = settings->link_type;
    rx_ring->wall_offset = clock_wall_offset();
    rx_ring->now_ns = clock_now();
    rx_ring->watermark_ns = rx_ring->now_ns;
    return rx_ring;
}

void rx_ring_free(struct rx_ring *rx_ring)
{
    if (rx_ring)
        no_fork_unmap(rx_ring->blocks, (rx_ring->block_mask + 1) * sizeof *rx_ring->blocks);
    no_fork_unmap(rx_ring, sizeof *rx_ring);
}

static bool try_open(struct rx_ring *rx_ring, size_t packet_size)
{
    const struct rx_ring_settings *settings = &rx_ring->settings;
    /* These two pair with rx_ring_release. */
    if (counter_get(&rx_ring->sealed) - counter_get(&rx_ring->released) > rx_ring->block_mask)
        return false;
    uint64_t room_end = counter_get(&rx_ring->released_bytes) + settings->size_bytes;

    size_t needed = size_holding(packet_size);
    uint64_t start = rx_ring->position;
    size_t to_wrap = settings->size_bytes - start % settings->size_bytes;
    if (to_wrap < needed) {
        start += to_wrap;
        to_wrap = settings->size_bytes;
    }
    if (start + needed > room_end)
        return false;

    /* A small ring still needs several blocks in it, to fill one while others are judged. */
    size_t largest = MAX(MIN(BLOCK_MAX_BYTES, settings->size_bytes / 8), needed);
    rx_ring->position = start;
    rx_ring->opened_ns = rx_ring->now_ns;
    rx_ring->builder.base = settings->arena + settings->offset + start % settings->size_bytes;
    rx_ring->builder.cursor = sizeof(struct gpucap_header);
    rx_ring->builder.limit = (uint32_t)MIN(largest, MIN(to_wrap, room_end - start));
    rx_ring->builder.count = 0;
    counter_add(&rx_ring->opened, 1);
    return true;
}

static bool open_block(struct rx_ring *rx_ring, size_t packet_size)
{
    for (;;) {
        uint32_t ticket = rx_ring->settings.is_blocking ? doorbell_ticket(&rx_ring->room) : 0;
        if (try_open(rx_ring, packet_size))
            return true;
        if (!rx_ring->settings.is_blocking)
            return false;
        doorbell_wait(&rx_ring->room, ticket, 0, SECOND);
    }
}

void rx_ring_seal(struct rx_ring *rx_ring)
{
    struct block_builder *builder = &rx_ring->builder;
    if (!builder->base)
        return;
    const struct rx_ring_settings *settings = &rx_ring->settings;
    struct gpucap_header header = {
        .packet_count = builder->count,
        .info_offset = builder->cursor,
        .largest_packet = MAX_PACKET_BYTES,
        .times_offset = builder->cursor + builder->count * (uint32_t)sizeof(struct gpucap_info),
        .port = settings->port,
        .link_type = rx_ring->link_type,
        .link_number = rx_ring->link_number,
    };
    settings->packer->finish(builder, &header);

    size_t size_bytes = block_size(builder->cursor, builder->count);
    rx_ring->position += size_bytes;
    rx_ring->blocks[counter_get(&rx_ring->sealed) & rx_ring->block_mask] = (struct block){
        .offset = (uint64_t)(builder->base - settings->arena),
        .size_bytes = (uint32_t)size_bytes,
        .packet_count = builder->count,
        .info_offset = header.info_offset,
        .link_type = header.link_type,
        .first_ns = builder->times[0] - rx_ring->wall_offset,
        .sealed_ns = rx_ring->now_ns,
        .wall_offset = rx_ring->wall_offset,
        .end = rx_ring->position,
    };
    builder->base = NULL;
    counter_set(&rx_ring->sealed_bytes, rx_ring->position);
    counter_add(&rx_ring->sealed, 1);
    doorbell_ring(settings->consumer);
}

void rx_ring_switch(struct rx_ring *rx_ring, uint32_t interface, uint32_t link_number,
                    uint32_t link_type)
{
    if (link_number != rx_ring->link_number)
        rx_ring_seal(rx_ring);
    rx_ring->builder.origin = interface;
    rx_ring->link_number = link_number;
    rx_ring->link_type = link_type;
}

/* The first `count` packets are all of an acceptable size. */
static void put_fitting(struct rx_ring *rx_ring, const struct packet *packets, size_t count)
{
    while (count) {
        if (!rx_ring->builder.base && !open_block(rx_ring, packets->size)) {
            counter_add(&rx_ring->no_block, count);
            return;
        }
        size_t taken = rx_ring->settings.packer->add(&rx_ring->builder, packets, count);
        counter_add(&rx_ring->accepted, taken);
        packets += taken;
        count -= taken;
        if (count || rx_ring->builder.count == BLOCK_PACKETS)
            rx_ring_seal(rx_ring);
    }
}

void rx_ring_put(struct rx_ring *rx_ring, const struct packet *packets, size_t count)
{
    size_t first = 0;
    for (size_t i = 0; i < count; i++) {
        if (__builtin_expect(packets[i].size > MAX_PACKET_BYTES, 0)) {
            put_fitting(rx_ring, packets + first, i - first);
            counter_add(&rx_ring->too_long, 1);
            first = i + 1;
        }
    }
    put_fitting(rx_ring, packets + first, count - first);
}

uint64_t rx_ring_time_to_flush(const struct rx_ring *rx_ring)
{
    uint64_t due_ns = rx_ring->opened_ns + rx_ring->settings.flush_ns;
    return rx_ring->builder.base ? due_ns - MIN(due_ns, rx_ring->now_ns) : UINT64_MAX;
}

void rx_ring_tick(struct rx_ring *rx_ring, uint64_t now_ns, uint64_t horizon_ns)
{
    uint64_t wall_offset = clock_wall_offset();
    rx_ring->now_ns = now_ns;
    if (rx_ring_time_to_flush(rx_ring) == 0 || wall_offset != rx_ring->wall_offset)
        rx_ring_seal(rx_ring);
    rx_ring->wall_offset = wall_offset;
    if (rx_ring->builder.base)
        horizon_ns = MIN(horizon_ns, rx_ring->builder.times[0] - wall_offset);
    /* Stored after `sealed`, and the merge reads the two in the opposite order. */
    if (horizon_ns > counter_get(&rx_ring->watermark_ns))
        counter_set(&rx_ring->watermark_ns, horizon_ns);
}

void rx_ring_end(struct rx_ring *rx_ring)
{
    rx_ring_seal(rx_ring);
    rx_ring->ended = true;
    doorbell_ring(rx_ring->settings.consumer);
}

uint64_t rx_ring_used_bytes(const struct rx_ring *rx_ring)
{
    /* Releases first, so that neither difference can go negative. */
    uint64_t released = counter_get(&rx_ring->released);
    uint64_t released_bytes = counter_get(&rx_ring->released_bytes);
    uint64_t size = rx_ring->settings.size_bytes;
    return MIN(
        size, MAX(counter_get(&rx_ring->sealed_bytes) - released_bytes,
                  (counter_get(&rx_ring->opened) - released) * (size / (rx_ring->block_mask + 1))));
}

void rx_ring_release(struct rx_ring *rx_ring, uint64_t number)
{
    counter_set(&rx_ring->released_bytes, rx_ring_block(rx_ring, number - 1)->end);
    counter_set(&rx_ring->released, number);
    if (rx_ring->settings.is_blocking)
        doorbell_ring(&rx_ring->room);
}
