#include "flow/connection.h"

#include <gpucap/parse.h>

#include "base/clock.h"

/* Linux gives up on a SYN after 127 s. */
#define SUCCESSOR_NS (130 * SECOND)

struct successor {
    struct flow flow; /* first, for flow_drop_piece */
    unsigned side;
    uint32_t sequence;
    uint32_t size; /* of the data in its SYN, which the other end may or may not accept */
};

static unsigned side_of(const struct flow_mark *mark)
{
    return !!(mark->flags & MARK_REVERSED);
}

static bool has_seen(const struct flow *flow, unsigned side)
{
    return flow->state & (FLOW_SENT_SYN | FLOW_SENT_OTHER) << side;
}

static bool is_closed(const struct flow *flow)
{
    return connection_is_finished(flow) || (flow->state & FLOW_RESET);
}

/* Whether a SYN may be this connection's own, even if the table missed its beginning. */
static bool is_sent_again(const struct flow *flow, const struct flow_mark *mark)
{
    unsigned side = side_of(mark);
    uint32_t behind = flow->first_sequences[side] - mark->sequence;
    return flow->state & FLOW_SENT_SYN << side
               ? !behind
               : has_seen(flow, side) && behind <= RESEND_WINDOW_BYTES;
}

/* For a SYN. An end's first packet may be a SYN that its answer has overtaken. */
static bool may_begin_connection(const struct flow *flow, const struct flow_mark *mark)
{
    unsigned side = side_of(mark);
    bool is_answer = mark->flags & MARK_ACK;
    if (is_closed(flow) && !is_answer)
        return true;
    if (has_seen(flow, side))
        return !is_sent_again(flow, mark);
    return (flow->state & FLOW_SENT_OTHER << !side) && (is_closed(flow) || !is_answer);
}

static bool follows_syn(const struct successor *successor, uint32_t number)
{
    return number - (successor->sequence + 1) <= successor->size;
}

static bool acknowledges(const struct successor *successor, const struct span *span, uint32_t index)
{
    struct packet packet = span_packet(span, index);
    struct gpucap_layers layers;
    gpucap_parse(packet.data, packet.size, span->link_type, &layers);
    return layers.transport && layers.protocol == 6 &&
           follows_syn(successor, gpucap_read_32(packet.data + layers.transport + 8));
}

static bool confirms(const struct flow *flow, const struct successor *successor,
                     const struct span *span, uint32_t index, const struct flow_mark *mark)
{
    uint32_t flags = mark->flags & (MARK_SYN | MARK_RST | MARK_ACK);
    bool is_finished = connection_is_finished(flow);
    if (side_of(mark) == successor->side)
        return flags == MARK_ACK && follows_syn(successor, mark->sequence) &&
               (is_finished || !has_seen(flow, !successor->side));
    if (flags != (MARK_SYN | MARK_ACK))
        return is_finished && (flags & MARK_ACK) && acknowledges(successor, span, index);
    if (is_closed(flow) || !is_sent_again(flow, mark))
        return true;
    /* Where the table missed the handshake, both may be late copies of it. */
    return has_seen(flow, successor->side) && (!(flow->state & FLOW_SENT_SYN << side_of(mark)) ||
                                               acknowledges(successor, span, index));
}

/* The flow keeps its place in the table, and its chain in the history. */
static void take_over(struct flow_table *table, struct flow *flow, struct successor *successor)
{
    struct flow next = successor->flow;
    next.key = flow->key;
    next.last_ns = flow->last_ns;
    next.held = flow->held;
    next.queued_tick = flow->queued_tick;
    next.next = flow->next;
    next.hash = flow->hash;
    successor->flow.pieces = NULL;
    flow_restart(table, flow);
    *flow = next;
}

struct connection_step connection_take(struct flow_table *table, struct flow *flow,
                                       const struct span *span, const struct item *item,
                                       const struct flow_mark *mark)
{
    struct piece *piece = flow_piece(flow, PIECE_SUCCESSOR);
    struct successor *successor = piece ? (struct successor *)piece->data : NULL;
    if (successor && item->clock_ns > successor->flow.last_ns + SUCCESSOR_NS) {
        flow_drop_piece(table, flow, piece);
        successor = NULL;
    }
    if (successor && confirms(flow, successor, span, item->index, mark)) {
        take_over(table, flow, successor);
        return (struct connection_step){NULL, HELD_TAKES_OVER};
    }
    if (!(mark->flags & MARK_SYN) || !may_begin_connection(flow, mark))
        return (struct connection_step){0};

    unsigned role = HELD_OPENS;
    if (!successor || successor->side != side_of(mark) || successor->sequence != mark->sequence) {
        flow_drop_piece(table, flow, flow_piece(flow, PIECE_SUCCESSOR));
        if (!(piece = flow_add_piece(table, flow, PIECE_SUCCESSOR, sizeof *successor)))
            return (struct connection_step){0};
        successor = (struct successor *)piece->data;
        *successor = (struct successor){
            .side = side_of(mark), mark->sequence, mark->flags >> MARK_SIZE_SHIFT};
        role |= HELD_OPENS_FIRST;
    }
    successor->flow.last_ns = item->clock_ns;
    return (struct connection_step){&successor->flow, role};
}
