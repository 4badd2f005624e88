/* Tells one TCP connection from the next on the same ports.
 *
 * Anyone can send a SYN, so one alone ends nothing. It starts a successor, a flow that waits beside
 * the old one. The successor takes over once the other end answers it; or, if that end has never
 * been seen or both have closed, once its own end goes on from the SYN's sequence number.
 *
 * Two networks may use the same addresses and ports. So a followed flow keeps the scope of the
 * packet at which it began, and takes no SYN, FIN or RST from that end under another. */
#pragma once

#include "flow/history.h"
#include "flow/pick.h"
#include "flow/table.h"

static inline bool connection_is_finished(const struct flow *flow)
{
    return (flow->state & FLOW_FINISHED) == FLOW_FINISHED;
}

static inline bool connection_is_closed(const struct flow *flow)
{
    return connection_is_finished(flow) || (flow->state & FLOW_RESET);
}

struct connection_step {
    struct flow *successor; /* if the packet is its SYN; else NULL */
    unsigned role;          /* an enum held_role */
};

/* Takes each packet of a known flow, in order. */
struct connection_step connection_take(struct flow_table *table, struct flow *flow,
                                       const struct block_view *view, const struct item *item,
                                       const struct flow_metadata *metadata);

/* For a packet at which a rule has begun to follow the flow. */
void connection_note_scope(struct flow_table *table, struct flow *flow,
                           const struct block_view *view, uint32_t index,
                           const struct flow_metadata *metadata);

bool connection_has_other_scope(const struct flow *flow, const struct block_view *view,
                                uint32_t index);

/* Whether the packet is to be kept from connection_take and connection_note. */
static inline bool connection_is_foreign(const struct flow *flow, const struct block_view *view,
                                         uint32_t index, const struct flow_metadata *metadata)
{
    return (metadata->flags & (METADATA_SYN | METADATA_FIN | METADATA_RST)) &&
           (flow->state & FLOW_HAS_SCOPE << !!(metadata->flags & METADATA_REVERSED)) &&
           !connection_is_finished(flow) && connection_has_other_scope(flow, view, index);
}

/* For the flow that a packet belongs to. */
static inline void connection_note(struct flow *flow, const struct flow_metadata *metadata)
{
    unsigned side = !!(metadata->flags & METADATA_REVERSED);
    if ((metadata->flags & METADATA_SYN) ||
        !(flow->state & (FLOW_SENT_SYN | FLOW_SENT_OTHER) << side))
        flow->first_sequences[side] = metadata->sequence;
    if (metadata->flags >> METADATA_SIZE_SHIFT)
        flow->state &= ~(FLOW_SENT_FIN << side | FLOW_RESET);
    flow->state |= (metadata->flags & METADATA_SYN ? FLOW_SENT_SYN : FLOW_SENT_OTHER) << side |
                   (metadata->flags & METADATA_FIN ? FLOW_SENT_FIN << side : 0) |
                   (metadata->flags & METADATA_RST ? FLOW_RESET : 0);
}
