#include "block/lane.h"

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

struct lane *lane_new(const struct lane_settings *settings)
{
    struct lane *lane = no_fork_allocate(sizeof *lane);
    size_t descriptors = LEAST_DESCRIPTORS;
    while (descriptors * BYTES_PER_DESCRIPTOR < settings->size_bytes)
        descriptors *= 2;
    lane->settings = *settings;
    lane->blocks = no_fork_allocate(descriptors * sizeof *lane->blocks);
    lane->block_mask = descriptors - 1;
    lane->link_number = settings->port;
    lane->link_type = settings->link_type;
    lane->wall_offset = clock_wall_offset();
    lane->now_ns = clock_now();
    lane->watermark_ns = lane->now_ns;
    return lane;
}

void lane_free(struct lane *lane)
{
    if (lane)
        no_fork_unmap(lane->blocks, (lane->block_mask + 1) * sizeof *lane->blocks);
    no_fork_unmap(lane, sizeof *lane);
}

static bool try_open(struct lane *lane, size_t packet_size)
{
    const struct lane_settings *settings = &lane->settings;
    /* These two pair with lane_release. */
    if (counter_get(&lane->sealed) - counter_get(&lane->released) > lane->block_mask)
        return false;
    uint64_t room_end = counter_get(&lane->released_bytes) + settings->size_bytes;

    size_t needed = size_holding(packet_size);
    uint64_t start = lane->position;
    size_t to_wrap = settings->size_bytes - start % settings->size_bytes;
    if (to_wrap < needed) {
        start += to_wrap;
        to_wrap = settings->size_bytes;
    }
    if (start + needed > room_end)
        return false;

    /* A small ring still needs several blocks in it, to fill one while others are judged. */
    size_t largest = MAX(MIN(BLOCK_MAX_BYTES, settings->size_bytes / 8), needed);
    lane->position = start;
    lane->opened_ns = lane->now_ns;
    lane->draft.base = settings->arena + settings->offset + start % settings->size_bytes;
    lane->draft.cursor = sizeof(struct gpucap_header);
    lane->draft.limit = (uint32_t)MIN(largest, MIN(to_wrap, room_end - start));
    lane->draft.count = 0;
    return true;
}

static bool open_block(struct lane *lane, size_t packet_size)
{
    for (;;) {
        uint32_t ticket = lane->settings.waits ? doorbell_ticket(&lane->room) : 0;
        if (try_open(lane, packet_size))
            return true;
        if (!lane->settings.waits)
            return false;
        doorbell_wait(&lane->room, ticket, 0, SECOND);
    }
}

void lane_seal(struct lane *lane)
{
    struct draft *draft = &lane->draft;
    if (!draft->base)
        return;
    const struct lane_settings *settings = &lane->settings;
    struct gpucap_header header = {
        .packet_count = draft->count,
        .info_offset = draft->cursor,
        .largest_packet = MAX_PACKET_BYTES,
        .times_offset = draft->cursor + draft->count * (uint32_t)sizeof(struct gpucap_info),
        .port = settings->port,
        .link_type = lane->link_type,
        .link_number = lane->link_number,
    };
    settings->packer->finish(draft, &header);

    size_t size_bytes = block_size(draft->cursor, draft->count);
    lane->position += size_bytes;
    lane->blocks[counter_get(&lane->sealed) & lane->block_mask] = (struct block){
        .offset = (uint64_t)(draft->base - settings->arena),
        .size_bytes = (uint32_t)size_bytes,
        .packet_count = draft->count,
        .info_offset = header.info_offset,
        .link_type = header.link_type,
        .first_ns = draft->times[0] - lane->wall_offset,
        .sealed_ns = lane->now_ns,
        .wall_offset = lane->wall_offset,
        .end = lane->position,
    };
    draft->base = NULL;
    counter_set(&lane->sealed_bytes, lane->position);
    counter_add(&lane->sealed, 1);
    doorbell_ring(settings->consumer);
}

void lane_switch(struct lane *lane, uint32_t interface, uint32_t link_number, uint32_t link_type)
{
    if (link_number != lane->link_number)
        lane_seal(lane);
    lane->draft.interface = interface;
    lane->link_number = link_number;
    lane->link_type = link_type;
}

/* The first `count` packets are all of an acceptable size. */
static void put_fitting(struct lane *lane, const struct packet *packets, size_t count)
{
    while (count) {
        if (!lane->draft.base && !open_block(lane, packets->size)) {
            counter_add(&lane->no_block, count);
            return;
        }
        size_t taken = lane->settings.packer->add(&lane->draft, packets, count);
        counter_add(&lane->accepted, taken);
        packets += taken;
        count -= taken;
        if (count || lane->draft.count == BLOCK_PACKETS)
            lane_seal(lane);
    }
}

void lane_put(struct lane *lane, const struct packet *packets, size_t count)
{
    size_t first = 0;
    for (size_t i = 0; i < count; i++) {
        if (__builtin_expect(packets[i].size > MAX_PACKET_BYTES, 0)) {
            put_fitting(lane, packets + first, i - first);
            counter_add(&lane->too_long, 1);
            first = i + 1;
        }
    }
    put_fitting(lane, packets + first, count - first);
}

uint64_t lane_time_to_flush(const struct lane *lane)
{
    uint64_t due_ns = lane->opened_ns + lane->settings.flush_ns;
    return lane->draft.base ? due_ns - MIN(due_ns, lane->now_ns) : UINT64_MAX;
}

void lane_tick(struct lane *lane, uint64_t now_ns, uint64_t horizon_ns)
{
    uint64_t wall_offset = clock_wall_offset();
    lane->now_ns = now_ns;
    if (lane_time_to_flush(lane) == 0 || wall_offset != lane->wall_offset)
        lane_seal(lane);
    lane->wall_offset = wall_offset;
    if (lane->draft.base)
        horizon_ns = MIN(horizon_ns, lane->draft.times[0] - wall_offset);
    /* Stored after `sealed`, and the merge reads the two in the opposite order. */
    if (horizon_ns > counter_get(&lane->watermark_ns))
        counter_set(&lane->watermark_ns, horizon_ns);
}

void lane_end(struct lane *lane)
{
    lane_seal(lane);
    lane->ended = true;
    doorbell_ring(lane->settings.consumer);
}

uint64_t lane_used_bytes(const struct lane *lane)
{
    /* Releases first, so that neither difference can go negative. */
    uint64_t released = counter_get(&lane->released);
    uint64_t released_bytes = counter_get(&lane->released_bytes);
    uint64_t size = lane->settings.size_bytes;
    return MIN(size,
               MAX(counter_get(&lane->sealed_bytes) - released_bytes,
                   (counter_get(&lane->sealed) - released) * (size / (lane->block_mask + 1))));
}

void lane_release(struct lane *lane, uint64_t number)
{
    counter_set(&lane->released_bytes, lane_block(lane, number - 1)->end);
    counter_set(&lane->released, number);
    if (lane->settings.waits)
        doorbell_ring(&lane->room);
}
