/* A burst is the judged packets of all receive queues up to one time, its horizon. Each queue's
 * share is a run, and is in that queue's order. */
#pragma once

#include "block/layout.h"
#include "block/packet.h"
#include "block/worker_ring.h"
#include "config/settings.h"

/* The most verdicts in a burst; and with flows or names, the most packets. */
#define BURST_PACKETS 65536
#define RUN_VIEWS 64
#define BURST_VIEWS (MAX_QUEUES * RUN_VIEWS)

static_assert(MAX_QUEUES * BLOCK_PACKETS <= BURST_PACKETS, "each run has room for a block");

struct find;
struct flow_plan;
struct pick;
struct policy;

/* What became of the copies of a packet that came before it. Zeros if there were none. */
struct earlier {
    uint64_t met;    /* the rules that one of them met */
    uint64_t heard;  /* the rules that listen where one came, unless `except` kept it from them */
    uint64_t age_ns; /* of the first */
    uint32_t ports;
};

/* Neighbouring packets of one block. The worker can still write to its results, so whatever is read
 * there must do no harm. */
struct block_view {
    const struct policy *policy;
    const struct flow_plan *plan; /* the policy's, as is the next */
    const struct results_shape *shape;
    const struct batch *batch;
    const uint8_t *results;
    uint32_t block_in_batch;
    uint32_t verdict_count;
    const struct verdict *verdicts;
    const struct pick *picks; /* NULL unless flows have revised the verdicts */
    const struct flow_metadata *metadata;
    /* The daemon revises these three where they lie. */
    uint32_t *flow_hashes; /* NULL if its rules have nothing to do with flows */
    uint32_t *name_hashes;
    struct signature *signatures; /* or NULL */
    const uint64_t *expressed;
    struct find *const *finds;     /* the name finder's, for each packet from `first`; or NULL */
    const struct earlier *earlier; /* dedup's, likewise */

    const uint8_t *block;
    const struct gpucap_info *infos;
    const uint64_t *times;
    uint64_t clock_offset; /* take it from a packet's time to get the burst's */
    uint64_t first_ns;
    uint32_t first; /* these two are indexes in the block */
    uint32_t end;
    uint32_t place; /* packets in the burst's earlier views */
    uint32_t port;
    uint32_t link_type;
    uint16_t queue;  /* of the port */
    uint16_t number; /* among the burst's views */
    bool is_held;    /* its packets go into the history */
};

static inline struct packet view_packet(const struct block_view *view, uint32_t index)
{
    struct gpucap_info info = view->infos[index];
    return (struct packet){view->block + info.offset, info.size, info.wire_length,
                           view->times[index]};
}

static inline uint64_t view_time(const struct block_view *view, uint32_t index)
{
    return view->times[index] - view->clock_offset;
}

static inline const struct earlier *view_earlier(const struct block_view *view, uint32_t index)
{
    static const struct earlier none;
    return view->earlier ? &view->earlier[index - view->first] : &none;
}

static inline uint32_t view_inner_frame(const struct block_view *view, uint32_t index)
{
    return view->signatures ? READ_ONCE(view->signatures[index].inner_frame) : 0;
}

/* The packet that a verdict is for. */
static inline uint32_t view_index(const struct block_view *view, uint32_t verdict)
{
    uint32_t index = READ_ONCE(view->verdicts[verdict].index);
    return MIN(index, view->end - 1);
}

/* What a kernel says of a packet. */
struct kernel_answer {
    uint32_t send_to;
    uint32_t record_count;
    uint32_t records_lost;
    uint32_t record_size;
    const uint8_t *records;
};

/* For a packet whose verdict has the kernel's bit. `edited` gets it as the kernel left it. */
struct kernel_answer view_answer(const struct block_view *view, uint32_t index, unsigned kernel,
                                 struct packet *edited);

/* What the worker says a packet matches in a list of regexes, given the rules that name the list.
 * The packet's verdict has one of those. */
uint32_t view_regex_entry(const struct block_view *view, uint32_t index, uint64_t rules);

struct run {
    struct block_view *views;
    unsigned view_count;
    uint64_t last_ns; /* of its last packet */
};

struct burst {
    struct run runs[MAX_QUEUES];
    unsigned run_count;
    uint64_t horizon_ns;

    /* From burst_trim. */
    uint32_t packet_count;
    unsigned view_count;
    struct block_view *taken[BURST_VIEWS];

    struct block_view views[BURST_VIEWS]; /* RUN_VIEWS for each run */
};

/* Leaves each run only its packets up to the horizon, and each view only the verdicts of its
 * packets. A run that ends there is left whole, even if its times are out of order. */
void burst_trim(struct burst *burst);
