/* A *stray* is a fragment that is kept for a group before its datagram's first has come, which
 * alone shows its flow. A copy waits here, and then goes to that flow's member. */
#pragma once

#include <sys/queue.h>

#include <gpucap/parse.h>

#include "datapath/policy.h"

#define STRAY_CHAINS 4096

struct slice_work;

struct stray {
    TAILQ_ENTRY(stray) by_age;
    TAILQ_ENTRY(stray) by_name;
    struct flow_key name; /* its datagram's */
    unsigned outer_count; /* it is also the first fragment of so many tunnels' datagrams */
    struct flow_key outers[GPUCAP_MAX_IP_LAYERS];
    uint64_t clock_ns;
    const struct policy *policy;
    uint32_t balance_hash; /* by its addresses alone */
    uint32_t groups;       /* among the policy's sinks */
    uint32_t served;       /* those that have it already */
    unsigned arrival;
    uint64_t held; /* its place in the history, or 0 */
    struct packet_metadata metadata;
    struct packet packet;
    uint8_t bytes[];
};

struct strays {
    size_t used_bytes;
    const struct policy *policy; /* of all that wait; NULL if they may differ */
    TAILQ_HEAD(stray_list, stray) waiting, chains[STRAY_CHAINS];
    struct stray_list sent; /* a fanout may still have these */
};

/* It starts as zeros. */
void strays_init(struct strays *strays);

/* In a slice's turn, as is the next. For a packet with BALANCE_EARLY. `stray` has the fields from
 * `groups` on. */
void strays_add(struct slice_work *work, const struct block_view *view, uint32_t index,
                const struct stray *stray);

/* For a packet with BALANCE_AWAITED. Sends those of its datagram. */
void strays_release(struct slice_work *work, const struct block_view *view, uint32_t index);

/* These two are for between bursts. The first is for datagrams whose firsts no rule has kept. */
void strays_release_rest(struct slice_work *work, const struct burst *burst,
                         const struct balancer *balancer);

/* Sends, by their addresses, those that have waited for too long by that time or have no room, and
 * all that are not of that policy. A file gives no time, so that no result depends on its bursts.
 */
void strays_expire(struct slice_work *work, uint64_t clock_ns, const struct policy *policy);
