/* The memory through which the daemon hands batches to a worker and gets results back. The worker
 * can write all of it, so the daemon keeps its own copy of each batch and checks what it reads. */
#pragma once

#include <string.h>

#include "base/counter.h"
#include "base/doorbell.h"
#include "block/batch.h"
#include "block/flow_metadata.h"
#include "block/undecoded.h"

/* Reads a value once, whatever the worker is doing to it. */
#define READ_ONCE(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)

#define WORKER_RING_SLOTS 64
#define RESULTS_KERNELS 64
#define BATCH_MAX_BYTES (8 * MIB)

struct worker_ring {
    struct doorbell work;
    counter submitted CACHE_ALIGNED; /* its release publishes `batch` */
    struct worker_ring_slot {
        struct batch batch;
        counter done CACHE_ALIGNED; /* the batch's number plus 1; its release publishes results */
        struct work_times {
            uint64_t taken_ns;
            uint64_t started_ns;
            uint64_t finished_ns;
        } times;
    } slots[WORKER_RING_SLOTS]; /* batch n is in slot n % WORKER_RING_SLOTS */
    uint8_t results[] __attribute__((aligned(4096)));
};

/* The daemon's side. Batches are numbered from 0, with no gap. */
static inline void worker_ring_submit(struct worker_ring *worker_ring, uint64_t number,
                                      const struct batch *batch)
{
    memcpy(&worker_ring->slots[number % WORKER_RING_SLOTS].batch, batch,
           offsetof(struct batch, blocks) + batch->block_count * sizeof batch->blocks[0]);
    counter_set(&worker_ring->submitted, number + 1);
    doorbell_ring(&worker_ring->work);
}

static inline bool worker_ring_is_done(const struct worker_ring *worker_ring, uint64_t number)
{
    return counter_get(&worker_ring->slots[number % WORKER_RING_SLOTS].done) == number + 1;
}

/* What a program returns, apart from verdicts. */
struct results_shape {
    struct flow_request flow_request;
    uint64_t regex_rules; /* a bit for each rule that has regexes */
    uint64_t ip_rules;    /* and for each that needs to find IP in a packet */
    uint32_t kernel_count;
    uint64_t rewriting; /* a bit for each kernel that is not read-only */
    struct record_shape records[RESULTS_KERNELS];
    uint32_t
        records_before[RESULTS_KERNELS + 1]; /* bytes that earlier kernels may emit for a packet */
};

/* A batch's results lie together. Each place below is an offset from their start:
 *
 *     running   a uint32_t: 1 plus the number of the kernel that is running, or 0
 *     counts    a uint32_t for each block: how many verdicts it has
 *     verdicts  room for one a packet; a block's start at its `first_packet`
 *   and for each kernel:
 *     reports   one for each block
 *     answers   a kernel_verdict for each packet; valid if its verdict has the kernel's rule
 *     records   room for the most that it may emit; those that it did lie at the start
 *     edited    unless it is read-only: the packets that it sends on, placed as in the batch
 *   and as far as the flow request wants them, with an item in each for every packet:
 *     metadata     a flow_metadata, unless the flow hash is 0
 *     signatures   a signature
 *     flow_hashes  a uint32_t
 *     name_hashes  likewise
 *     expressed    a uint64_t of the rules whose ports and expressions it met
 *   and for each rule that has regexes, though rules that share a list use only the first's:
 *     entries      a uint16_t for each packet: the regex that it matches, if it meets the rule
 *   and if any rule needs IP:
 *     tallies      one for each block, of its undecoded frames
 */
#define RESULTS_RUNNING 0
#define RESULTS_COUNTS CACHE_LINE
#define RESULTS_VERDICTS (RESULTS_COUNTS + BATCH_MAX_BLOCKS * sizeof(uint32_t))

struct kernel_places {
    size_t reports;
    size_t answers;
    size_t records;
    size_t edited;
};

static inline struct kernel_places results_kernel(const struct results_shape *shape,
                                                  const struct batch *batch, unsigned kernel)
{
    size_t verdicts = align_up(batch->packet_count * sizeof(struct verdict), CACHE_LINE);
    size_t reports = BATCH_MAX_BLOCKS * sizeof(struct kernel_report);
    size_t answers = align_up(batch->packet_count * sizeof(struct kernel_verdict), CACHE_LINE);
    size_t places = align_up(batch->packet_count, CACHE_LINE / 4);
    size_t records = kernel < shape->kernel_count
                         ? places * shape->records[kernel].most * shape->records[kernel].size_bytes
                         : 0;
    uint64_t earlier = bits_below(kernel);
    size_t start = RESULTS_VERDICTS + verdicts + kernel * (reports + answers) +
                   places * shape->records_before[kernel] +
                   (size_t)__builtin_popcountll(shape->rewriting & earlier) * batch->size_bytes;
    return (struct kernel_places){start, start + reports, start + reports + answers,
                                  start + reports + answers + records};
}

struct flow_places {
    size_t metadata;
    size_t signatures;
    size_t flow_hashes;
    size_t name_hashes;
    size_t expressed;
    size_t end;
};

#define FLOW_RESULT_BYTES                                                                          \
    (sizeof(struct flow_metadata) + sizeof(struct signature) + 2 * sizeof(uint32_t) +              \
     sizeof(uint64_t))

static inline struct flow_places results_flows(const struct results_shape *shape,
                                               const struct batch *batch)
{
    uint32_t wants = shape->flow_request.wants;
    size_t count = align_up(batch->packet_count, CACHE_LINE / 4);
    size_t keys = wants & FLOW_REQUEST_KEYS ? count : 0;
    struct flow_places places = {.metadata =
                                     results_kernel(shape, batch, shape->kernel_count).reports};
    places.signatures = places.metadata + keys * sizeof(struct flow_metadata);
    places.flow_hashes = places.signatures +
                         (wants & FLOW_REQUEST_SIGNATURES ? count * sizeof(struct signature) : 0);
    places.name_hashes = places.flow_hashes + keys * sizeof(uint32_t);
    places.expressed =
        places.name_hashes + (wants & FLOW_REQUEST_NAMES ? count * sizeof(uint32_t) : 0);
    places.end = places.expressed + (wants & FLOW_REQUEST_EXPRESSED ? count * sizeof(uint64_t) : 0);
    return places;
}

/* For the list that these rules name. With none, the end of all. */
static inline size_t results_entries(const struct results_shape *shape, const struct batch *batch,
                                     uint64_t rules)
{
    uint64_t earlier = shape->regex_rules & (rules - 1) & ~rules;
    return results_flows(shape, batch).end +
           (size_t)__builtin_popcountll(earlier) *
               align_up(batch->packet_count * sizeof(uint16_t), CACHE_LINE);
}

static inline size_t results_tallies(const struct results_shape *shape, const struct batch *batch)
{
    return results_entries(shape, batch, 0);
}

static inline size_t results_size(const struct results_shape *shape, const struct batch *batch)
{
    return results_tallies(shape, batch) +
           (shape->ip_rules ? batch->block_count * sizeof(struct tally) : 0);
}

static inline const struct verdict *
results_verdicts(const uint8_t *results, const struct batch *batch, uint32_t block, uint32_t *count)
{
    *count = READ_ONCE(((const uint32_t *)(results + RESULTS_COUNTS))[block]);
    return (const struct verdict *)(results + RESULTS_VERDICTS) + batch->blocks[block].first_packet;
}

static inline struct kernel_report results_report(const uint8_t *results,
                                                  const struct results_shape *shape,
                                                  const struct batch *batch, unsigned kernel,
                                                  uint32_t block)
{
    size_t place = results_kernel(shape, batch, kernel).reports;
    return ((const struct kernel_report *)(results + place))[block];
}

/* The events that any of the kernels that ran has reported for a block. */
static inline uint32_t results_events(const uint8_t *results, const struct results_shape *shape,
                                      const struct batch *batch, uint32_t block)
{
    uint32_t events = 0;
    for (uint64_t kernels = bits_below(shape->kernel_count) & ~batch->skipped; kernels;)
        events |= results_report(results, shape, batch, take_lowest_bit(&kernels), block).events;
    return events;
}

/* Gives one block its verdicts, from each packet's rules. */
static inline void results_pack(uint8_t *results, const struct batch *batch, uint32_t block,
                                const uint64_t met[])
{
    struct verdict *verdicts =
        (struct verdict *)(results + RESULTS_VERDICTS) + batch->blocks[block].first_packet;
    uint32_t count = 0;
    for (uint32_t i = 0, end = batch_packets_in(batch, block); i < end; i++)
        if (met[i])
            verdicts[count++] = (struct verdict){.rules = met[i], .index = i};
    ((uint32_t *)(results + RESULTS_COUNTS))[block] = count;
}

/* Likewise its tally, from each packet's mark. */
static inline void results_tally(uint8_t *results, const struct results_shape *shape,
                                 const struct batch *batch, uint32_t block, const uint16_t marks[])
{
    if (!shape->ip_rules)
        return;
    struct tally *tally = (struct tally *)(results + results_tallies(shape, batch)) + block;
    *tally = (struct tally){0};
    for (uint32_t i = 0, end = batch_packets_in(batch, block); i < end; i++)
        if (marks[i])
            tally_add(tally, marks[i]);
}
