/* Device code: CUDA's match pass, and the steps around a user's kernel. Each is launched with a
 * thread block for each block of the batch, and a thread for each packet.
 *
 * `copy` is a kernel's own copy of the batch. Results go straight to host memory, and only for
 * packets that are wanted, so the link carries almost nothing back. */
#include "rules/device/bpf.h"
#include "worker/cuda/device/joint.h"
#include "worker/cuda/device/steps.h"

#define STEP extern "C" __global__ void __launch_bounds__(GPUCAP_BLOCK_PACKETS)
#define FETCH_DEPTH 4

GPUCAP_INLINE uint64_t match_mine(struct mine mine, const uint8_t *pristine, uint16_t *mark)
{
    *mark = 0;
    if (!mine.present)
        return 0;
    return gpucap_match(packet_of(mine, pristine), mine.info.size, mine.info.wire_length,
                        mine.info.send_to, mine.link_number, mine.link_type, mark);
}

/* Every thread of the block calls it. */
GPUCAP_INLINE void pack(uint64_t rules, uint32_t *count, struct verdict *verdicts)
{
    __shared__ uint32_t warp_counts[WARP];
    uint32_t lane = threadIdx.x % WARP;
    uint32_t warp = threadIdx.x / WARP;
    uint32_t wanted = __ballot_sync(ALL_LANES, rules != 0);
    if (lane == 0)
        warp_counts[warp] = __popc(wanted);
    __syncthreads();

    uint32_t before = lane < warp ? warp_counts[lane] : 0;
    for (int step = WARP / 2; step; step /= 2)
        before += __shfl_xor_sync(ALL_LANES, before, step);
    before += __popc(wanted & ((1u << lane) - 1));
    /* As one store, which is one write on the link. */
    if (rules)
        *(uint4 *)&verdicts[before] =
            make_uint4((uint32_t)rules, (uint32_t)(rules >> 32), threadIdx.x, 0);
    if (threadIdx.x == GPUCAP_BLOCK_PACKETS - 1)
        *count = before + (rules != 0);
}

/* Every thread of the block calls it. `result` is NULL if no rule needs IP. */
GPUCAP_INLINE void tally_marks(const uint16_t *mark, struct tally *result)
{
    __shared__ struct tally tally;
    if (!result)
        return;
    if (threadIdx.x < TALLY_SLOTS)
        tally.slots[threadIdx.x] = 0;
    __syncthreads();
    if (*mark)
        tally_add(&tally, *mark);
    __syncthreads();
    if (threadIdx.x < TALLY_SLOTS)
        result->slots[threadIdx.x] = tally.slots[threadIdx.x];
}

/* Every thread of the block calls it. Reads over the link are slow, so each has several under way.
 */
GPUCAP_INLINE void fetch(uint4 *to, const uint4 *from, uint32_t count)
{
#pragma unroll 1
    for (uint32_t at = threadIdx.x; at < count; at += FETCH_DEPTH * GPUCAP_BLOCK_PACKETS) {
        uint4 words[FETCH_DEPTH];
        for (uint32_t i = 0; i < FETCH_DEPTH; i++)
            if (at + i * GPUCAP_BLOCK_PACKETS < count)
                words[i] = from[at + i * GPUCAP_BLOCK_PACKETS];
        for (uint32_t i = 0; i < FETCH_DEPTH; i++)
            if (at + i * GPUCAP_BLOCK_PACKETS < count)
                to[at + i * GPUCAP_BLOCK_PACKETS] = words[i];
    }
    __syncthreads();
}

/* Without `met`, this is the whole program. */
STEP gpucap_joint_match(const __grid_constant__ struct joint joint, uint64_t *met)
{
    struct joint_block own = joint.blocks[blockIdx.x];
    fetch((uint4 *)own.block, (const uint4 *)own.source, own.fetch_bytes / sizeof(uint4));
    uint16_t mark;
    uint64_t rules = match_mine(find_in_block(own.block, {0, 0}, threadIdx.x), own.block, &mark);
    if (met) {
        met[thread_number()] = rules;
        *own_mark(met) = mark;
    } else {
        pack(rules, own.count, own.verdicts);
        tally_marks(&mark, own.tally);
    }
}

STEP gpucap_joint_pack(const __grid_constant__ struct joint joint, uint64_t *met)
{
    pack(met[thread_number()], joint.blocks[blockIdx.x].count, joint.blocks[blockIdx.x].verdicts);
    tally_marks(own_mark(met), joint.blocks[blockIdx.x].tally);
}

STEP gpucap_match_batch(BATCH, const uint8_t *pristine, uint64_t *met)
{
    uint16_t mark;
    met[thread_number()] =
        match_mine(find_mine(&batch, pristine, thread_number()), pristine, &mark);
    *own_mark(met) = mark;
}

STEP gpucap_pack(BATCH, uint64_t *met, uint32_t *counts, struct verdict *verdicts,
                 struct tally *tallies)
{
    pack(met[thread_number()], counts + blockIdx.x,
         verdicts + batch.blocks[blockIdx.x].first_packet);
    tally_marks(own_mark(met), tallies ? tallies + blockIdx.x : NULL);
}

/* The blocks' kits lie in the copy too, after a word that counts the records. */
GPUCAP_INLINE uint32_t own_kit_at(uint2 kits)
{
    return kits.x + blockIdx.x * kits.y;
}

/* Gives the copy a fresh header and fresh flags; its packets are there already. */
STEP gpucap_prepare(BATCH, const uint8_t *pristine, uint8_t *copy, const uint64_t *met,
                    uint64_t rule_bit, uint32_t *running, uint2 kits, uint32_t kernel)
{
    struct mine mine = find_mine(&batch, pristine, thread_number());
    if (thread_number() == 0) {
        *running = 1 + kernel;
        ((uint32_t *)(copy + kits.x))[-1] = 0;
    }
    if (threadIdx.x == 0) {
        struct gpucap_header header = *(const struct gpucap_header *)(pristine + mine.block.offset);
        header.kit_offset = own_kit_at(kits) - mine.block.offset;
        *(struct gpucap_header *)(copy + mine.block.offset) = header;
    }
    ((struct gpucap_kit *)(copy + own_kit_at(kits)))->emitted[threadIdx.x] = 0;
    if (mine.present)
        *(struct gpucap_info *)(copy + mine.info_at) =
            batch_fresh_info(mine.info, (met[thread_number()] & rule_bit) != 0);
}

/* A warp copies each of its packets in turn, so that the writes to the host are wide. */
GPUCAP_INLINE void copy_back(uint8_t *edited, const uint8_t *copy, uint32_t start, uint32_t size)
{
    for (uint32_t left = __ballot_sync(ALL_LANES, size != 0); left; left &= left - 1) {
        uint32_t from = __shfl_sync(ALL_LANES, start, __ffs(left) - 1);
        uint32_t end = from + __shfl_sync(ALL_LANES, size, __ffs(left) - 1);
        for (uint32_t at = from + threadIdx.x % WARP * 16; at < end; at += WARP * 16)
            *(uint4 *)(edited + at) = *(const uint4 *)(copy + at);
    }
}

/* Places come from `pristine`, since the kernel may have written anything into its copy. `edited`
 * is NULL for a read-only kernel. */
STEP gpucap_collect(BATCH, const uint8_t *pristine, uint8_t *copy, uint64_t *met, uint64_t rule_bit,
                    uint32_t *running, uint2 kits, struct record_shape shape, uint32_t *records,
                    struct kernel_report *reports, struct kernel_verdict *answers, uint8_t *edited)
{
    struct mine mine = find_mine(&batch, pristine, thread_number());
    if (thread_number() == 0)
        *running = 0;
    if (threadIdx.x == 0)
        reports[blockIdx.x] =
            batch_read_report((const struct gpucap_header *)(pristine + mine.block.offset),
                              (const struct gpucap_header *)(copy + mine.block.offset));
    const struct gpucap_kit *kit = (const struct gpucap_kit *)(copy + own_kit_at(kits));
    struct kernel_verdict answer;
    bool wanted = (met[thread_number()] & rule_bit) &&
                  batch_read_answer(mine.info, *(const struct gpucap_info *)(copy + mine.info_at),
                                    shape.most ? kit->emitted[threadIdx.x] : 0, &answer);
    if (wanted) {
        batch_gather_records(kit, threadIdx.x, shape, (uint32_t *)(copy + kits.x) - 1, records,
                             &answer);
        *(uint4 *)&answers[mine.block.first_packet + threadIdx.x] =
            make_uint4(answer.send_to, answer.size, answer.emitted, answer.first_record);
    } else {
        met[thread_number()] &= ~rule_bit;
    }
    if (edited)
        copy_back(edited, copy, mine.block.offset + mine.info.offset, wanted ? answer.size : 0);
}
