/* A burst is the judged packets of all queues up to some time. Those that need it are put in time
 * order, dealt out to shards by their flows' hashes, and come back as picks. */
#pragma once

#include "flow/file_clock.h"
#include "flow/history.h"
#include "flow/plan.h"

#define BURST_PACKETS 65536
#define RUN_VIEWS 64
#define RUN_BYTES (4 * MIB) /* the most that one queue adds to the history in a burst */

/* Neighbouring packets of one block. The worker can still write to its results, so whatever is read
 * there must do no harm. */
struct block_view {
    const struct flow_plan *plan;
    const struct results_shape *shape;
    const struct batch *batch;
    const uint8_t *results;
    uint32_t first_packet; /* the block's, in the batch */
    uint32_t block_offset; /* likewise */
    uint32_t verdict_count;
    const struct verdict *verdicts;
    const uint32_t *flow_hashes; /* NULL if its rules have nothing to do with flows */
    const struct flow_metadata *metadata;
    const uint64_t *expressed;

    const uint8_t *block;
    const struct gpucap_info *infos;
    const uint64_t *times;
    const uint16_t *indexes; /* in an excerpt, each packet's in the block; otherwise NULL */
    uint64_t clock_offset;   /* take it from a packet's time to get the burst's */
    uint64_t first_ns;
    uint32_t first; /* these two are indexes in the block */
    uint32_t end;
    uint32_t before; /* packets in the run's earlier views */
    uint32_t port;
    uint32_t link_type;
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

/* The rules that the packet meets. Packets come in order. */
static inline uint64_t view_rules_at(const struct block_view *view, uint32_t *verdict,
                                     uint32_t index)
{
    if (*verdict >= view->verdict_count || READ_ONCE(view->verdicts[*verdict].index) != index)
        return 0;
    __builtin_prefetch(&view->verdicts[*verdict + 32]);
    return READ_ONCE(view->verdicts[(*verdict)++].rules) & view->plan->verdict_bits;
}

/* Returns the bits that a rule's kernel set in a packet's mSendTo and may, given the packet's
 * verdict. Unless that is 0, `edited` gets the packet as the kernel left it; it may be NULL. */
uint32_t view_ask_kernel(const struct block_view *view, uint32_t index, uint64_t rules,
                         unsigned rule, struct packet *edited);

/* The rules whose versions of the view's packets go into the history too. */
static inline uint64_t view_held_edits(const struct block_view *view)
{
    return view->plan->editing & view->plan->replaying & view->plan->listening[view->port];
}

/* What a packet of that size takes in the history. */
static inline uint32_t view_held_bytes(const struct block_view *view, uint32_t size)
{
    uint32_t bytes = held_bytes_for(size);
    for (uint64_t rules = view_held_edits(view); rules;)
        bytes += held_edit_bytes_for(size, view->plan->rewriting >> take_lowest_bit(&rules) & 1);
    return bytes;
}

/* What one queue offers. */
struct run {
    struct block_view *views;
    unsigned view_count;
    uint32_t count;
    uint64_t last_ns; /* of its last packet, or any later time */
    uint32_t taken;   /* how many were not past the horizon */
};

/* Where the packets that are taken end, in a view that has some. */
static inline uint32_t run_taken_end(const struct run *run, const struct block_view *view)
{
    return MIN(view->end, view->first + run->taken - view->before);
}

/* A later time never gives fewer, even if the packets' times are out of order. */
uint32_t run_count_until(const struct run *run, uint64_t time_ns);

/* The first of the view's verdicts that is for that packet or a later one. */
uint32_t view_first_verdict(const struct block_view *view, uint32_t index);

/* A place in a run that is being merged. */
struct cursor {
    const struct block_view *view;
    uint32_t index;
    uint32_t verdict;
    uint32_t left;
    uint64_t time_ns;
};

/* Also gives the next oldest time. */
static inline struct cursor *cursor_oldest(struct cursor cursors[], unsigned count,
                                           uint64_t *next_ns)
{
    struct cursor *oldest = cursors;
    *next_ns = UINT64_MAX;
    for (struct cursor *cursor = cursors + 1; cursor < cursors + count; cursor++) {
        *next_ns = MIN(*next_ns, MAX(cursor->time_ns, oldest->time_ns));
        oldest = cursor->time_ns < oldest->time_ns ? cursor : oldest;
    }
    return oldest;
}

/* A packet that a rule wants, or whose flow may matter. */
struct item {
    uint64_t clock_ns; /* from a file, its stamp; live, the latest time of any packet so far */
    uint64_t rules;
    uint32_t flow_hash;
    uint32_t held; /* where it goes in the history, from the burst's start */
    uint16_t position;
    uint16_t view;
    uint16_t index;
    bool is_borrowed; /* it has the key of its datagram's first fragment */
};

/* What is to be done with a packet. */
struct pick {
    uint64_t rules;    /* as in a verdict, with those that a split match has added */
    uint64_t followed; /* these follow its flow */
    uint64_t begun;    /* and these have just started to */
    uint64_t apart;    /* of those, the ones that follow only a successor; see connection.h */
    uint64_t cut;      /* these are past their cutoffs */
    uint64_t held;     /* its place in the history, or 0 */
    const struct flow_key *borrowed; /* or NULL */
    struct find *finds;              /* likewise */
    uint32_t *sinks;                 /* of its flow, for each choosing rule; see pick_sinks */
    uint16_t position;
    uint16_t view;
    uint16_t index;
};

/* For a choosing rule that follows the packet's flow or has just begun to. */
static inline uint32_t *pick_sinks(const struct pick *pick, const struct flow_plan *plan,
                                   unsigned rule)
{
    return &pick->sinks[__builtin_popcountll(plan->choosing & bits_below(rule))];
}

struct burst {
    struct block_view *views; /* RUN_VIEWS for each run */
    struct run runs[MAX_QUEUES];
    unsigned run_count;
    uint64_t horizon_ns;
    bool own_time;     /* the packets come from a file, and no other clock counts */
    uint64_t now_ns;   /* live: no packet is later than this, whatever its stamp says */
    uint64_t clock_ns; /* it never goes back, and for a file it only measures how time passes */
    struct file_clock file_clock;
    uint64_t stamp_count; /* that the file's clock has had */
    uint64_t stamps[FILE_CLOCK_STAMPS];
    struct history_ring *history; /* or NULL */

    /* What comes of it, until the next. */
    uint32_t packet_count;
    uint32_t held_count;
    uint32_t pick_count;
    const struct pick *picks[BURST_PACKETS]; /* in time order */
};

/* The time that a packet counts as having, after one that counted as `before_ns`. */
static inline uint64_t burst_time(const struct burst *burst, uint64_t before_ns, uint64_t time_ns)
{
    return burst->own_time ? time_ns : MAX(before_ns, MIN(time_ns, burst->now_ns));
}

/* Takes each run's packets up to the horizon, and returns the clock at the first. For a file, it
 * also moves the clock past them. */
uint64_t burst_take(struct burst *burst);
