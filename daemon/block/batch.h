/* A batch is a run of neighbouring blocks from one rx ring: one DMA, and one launch for each pass.
 * Device code includes this file too. */
#ifndef GPUCAP_BATCH_H
#define GPUCAP_BATCH_H

#include <gpucap/atomic.h>
#include <gpucap/packet.h>

#define BATCH_MAX_BLOCKS 64
#define BATCH_MAX_PACKETS (BATCH_MAX_BLOCKS * GPUCAP_BLOCK_PACKETS)
#define SEND_TO_SINKS 0x3fffffffu

struct batch_block {
    uint32_t offset;       /* from the start of the batch */
    uint32_t first_packet; /* the number of packets in the blocks before it */
};

struct batch {
    uint64_t arena_offset;
    uint64_t results_offset;
    uint64_t skipped; /* a bit for each kernel that is not to run; its rule keeps what it had */
    uint32_t size_bytes;
    uint32_t block_count;
    uint32_t packet_count;
    uint32_t unused;
    struct batch_block blocks[BATCH_MAX_BLOCKS];
};

/* Only packets that some rule wants get a verdict. A block's are packed in packet order. */
struct verdict {
    uint64_t rules;
    uint32_t index; /* in the block */
    uint32_t pick;  /* 0 from a worker; see block_view.picks */
};

/* What one kernel made of a packet. */
struct kernel_verdict {
    uint32_t send_to;
    uint32_t size;
    uint32_t emitted;      /* records, those beyond the limit too */
    uint32_t first_record; /* among the kernel's for this batch */
};

/* Zeros for a kernel that has no records. */
struct record_shape {
    uint32_t size_bytes; /* a multiple of 4 */
    uint32_t most;       /* for a packet */
};

#define REPORT_DAMAGED 0x80000000u

/* What one kernel left in a block's header. */
struct kernel_report {
    uint32_t events;
    uint32_t assert_line;
};

GPUCAP_INLINE uint32_t batch_packets_in(const struct batch *batch, uint32_t block)
{
    uint32_t end = block + 1 < batch->block_count ? batch->blocks[block + 1].first_packet
                                                  : batch->packet_count;
    return end - batch->blocks[block].first_packet;
}

GPUCAP_INLINE uint32_t batch_bytes_in(const struct batch *batch, uint32_t block)
{
    uint32_t end =
        block + 1 < batch->block_count ? batch->blocks[block + 1].offset : batch->size_bytes;
    return end - batch->blocks[block].offset;
}

/* The PacketInfo that a kernel starts from: packets that failed its rule's other conditions look
 * judged already. */
GPUCAP_INLINE struct gpucap_info batch_fresh_info(struct gpucap_info info, int met)
{
    info.send_to = met ? 0 : OPEN_NET_PACKET_PROCESSED;
    return info;
}

/* A kernel that changes what the header says of the block has made its threads skip packets. */
GPUCAP_INLINE struct kernel_report
batch_read_report(OPEN_NET_GLOBAL const struct gpucap_header *before,
                  OPEN_NET_GLOBAL const struct gpucap_header *after)
{
    struct kernel_report report = {after->events & ~REPORT_DAMAGED, after->assert_line};
    if (after->packet_count != before->packet_count || after->info_offset != before->info_offset ||
        after->times_offset != before->times_offset)
        report.events |= REPORT_DAMAGED;
    return report;
}

/* Reads a kernel's answer, and returns whether the daemon needs to see it. */
GPUCAP_INLINE int batch_read_answer(struct gpucap_info before, struct gpucap_info after,
                                    uint32_t emitted, struct kernel_verdict *verdict)
{
    verdict->send_to = after.send_to & ~OPEN_NET_PACKET_PROCESSED;
    verdict->size = after.size < before.size ? after.size : before.size;
    verdict->emitted = emitted;
    verdict->first_record = 0;
    return verdict->send_to != 0 || emitted != 0;
}

/* Moves a packet's records to the end of those in `all`, which `count` counts. */
GPUCAP_INLINE void batch_gather_records(OPEN_NET_GLOBAL const struct gpucap_kit *kit,
                                        uint32_t index, struct record_shape shape,
                                        OPEN_NET_GLOBAL uint32_t *count,
                                        OPEN_NET_GLOBAL uint32_t *all,
                                        struct kernel_verdict *verdict)
{
    uint32_t kept = verdict->emitted < shape.most ? verdict->emitted : shape.most;
    uint32_t words = shape.size_bytes / 4;
    if (!kept)
        return;
    verdict->first_record = GPUCAP_ATOMIC_ADD(count, kept);
    OPEN_NET_GLOBAL const uint32_t *own =
        (OPEN_NET_GLOBAL const uint32_t *)(kit + 1) + index * shape.most * words;
    for (uint32_t i = 0; i < kept * words; i++)
        all[verdict->first_record * words + i] = own[i];
}

#endif
