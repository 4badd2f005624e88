/* Device code: OpenCL's match pass, and the steps around a user's kernel. They are one kernel,
 * since some drivers take long over each. `copy` is the user's kernel's own copy of one block. */
#include "rules/device/bpf.h"
#include "worker/opencl/device/steps.h"

GPUCAP_INLINE void copy_packet(__global uint8_t *to, __global const uint8_t *from, uint32_t size,
                               uint32_t lane)
{
    for (uint32_t at = 16 * lane; at < size; at += 16 * COPY_LANES)
        *(__global uint4 *)(to + at) = *(__global const uint4 *)(from + at);
}

GPUCAP_INLINE void prepare(struct step_order order, struct mine mine, uint32_t index, uint32_t lane,
                           bool is_met, __global uint8_t *copy)
{
    if (index == 0 && lane == 0) {
        *(__global struct gpucap_header *)copy = *mine.header;
        ((__global struct gpucap_header *)copy)->kit_offset = order.kit_at;
    }
    if (lane == 0)
        ((__global struct gpucap_kit *)(copy + order.kit_at))->events[index] = 0;
    if (is_met)
        copy_packet(copy + mine.info.offset, mine.packet, mine.info.size, lane);
    if (!mine.present || lane)
        return;
    uint32_t time_at = mine.header->times_offset + index * sizeof(uint64_t);
    ((__global struct gpucap_info *)(copy + mine.header->info_offset))[index] =
        batch_fresh_info(mine.info, is_met);
    *(__global uint64_t *)(copy + time_at) =
        *(__global const uint64_t *)((__global const uint8_t *)mine.header + time_at);
    ((__global struct gpucap_kit *)(copy + order.kit_at))->emitted[index] = 0;
}

GPUCAP_INLINE void gather_events(__global const struct gpucap_kit *kit, __global uint8_t *copy)
{
    uint4 events = 0;
    for (uint32_t i = 0; i < GPUCAP_BLOCK_PACKETS / 4; i++)
        events |= vload4(i, kit->events);
    ((__global OpenNet_BufferHeader *)copy)->mEvents |=
        (events.x | events.y | events.z | events.w) & ~OPEN_NET_BUFFER_PROCESSED;
}

/* Returns whether the packet still meets the rule. Places come from `pristine`, since the kernel
 * may have written anything into its copy. */
GPUCAP_INLINE bool collect(struct step_order order, struct mine mine, uint32_t index, uint32_t lane,
                           bool is_met, __global uint8_t *copy, __global uint8_t *out)
{
    __global const struct gpucap_kit *kit =
        (__global const struct gpucap_kit *)(copy + order.kit_at);
    struct kernel_verdict answer;
    if (index == 0 && lane == 0) {
        gather_events(kit, copy);
        ((__global struct kernel_report *)(out + order.reports_at))[order.block] =
            batch_read_report(mine.header, (__global const struct gpucap_header *)copy);
    }
    if (!is_met ||
        !batch_read_answer(
            mine.info,
            ((__global const struct gpucap_info *)(copy + mine.header->info_offset))[index],
            order.records.most ? kit->emitted[index] : 0, &answer))
        return false;
    if (order.edited_at)
        copy_packet(out + order.edited_at + mine.block.offset + mine.info.offset,
                    copy + mine.info.offset, answer.size, lane);
    if (lane == 0) {
        batch_gather_records(kit, index, order.records, (__global uint32_t *)out,
                             (__global uint32_t *)(out + order.records_at), &answer);
        ((__global struct kernel_verdict *)(out +
                                            order.answers_at))[mine.block.first_packet + index] =
            answer;
    }
    return true;
}

/* The match has a thread for each packet of the batch, and the others COPY_LANES for each of the
 * block. A lane that finds the rule's bit cleared already would have done nothing. */
__kernel void gpucap_steps(struct step_order order, __global const uint8_t *pristine,
                           __global uint64_t *met, __global uint8_t *copy, __global uint8_t *out)
{
    uint32_t thread = get_global_id(0);
    uint32_t index = thread / COPY_LANES;
    uint32_t lane = thread % COPY_LANES;
    uint32_t place = order.kind == STEP_MATCH ? thread : order.block * GPUCAP_BLOCK_PACKETS + index;
    struct mine mine = find_mine(pristine, place);
    if (order.kind == STEP_MATCH) {
        uint16_t mark = 0;
        met[place] = mine.present ? gpucap_match(mine.packet, mine.info.size, mine.info.wire_length,
                                                 mine.info.send_to, mine.header->link_number,
                                                 mine.header->link_type, &mark)
                                  : 0;
        marks_of(met)[place] = mark;
    } else if (order.kind == STEP_PREPARE) {
        prepare(order, mine, index, lane, (met[place] & order.rule_bit) != 0, copy);
    } else if (!collect(order, mine, index, lane, (met[place] & order.rule_bit) != 0, copy, out) &&
               lane == 0) {
        met[place] &= ~order.rule_bit;
    }
}
