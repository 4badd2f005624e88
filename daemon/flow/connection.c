#include "flow/connection.h"

#include <gpucap/parse.h>

#include "base/clock.h"
#include "flow/device/scope.h"

/* Linux gives up on a SYN after 127 s. */
#define SUCCESSOR_NS (130 * SECOND)

struct successor {
    struct flow flow; /* first, for flow_drop_extension */
    unsigned side;
    uint32_t sequence;
    uint32_t size; /* of the data in its SYN, which the other end may or may not accept */
    uint64_t scope;
};

static unsigned side_of(const struct flow_metadata *metadata)
{
    return !!(metadata->flags & METADATA_REVERSED);
}

/* Returns whether it is a TCP segment. */
static bool read_scope(const struct block_view *view, uint32_t index, uint64_t *scope)
{
    struct packet packet = view_packet(view, index);
    struct gpucap_layers layers;
    gpucap_parse(packet.data, packet.size, view->link_type, &layers);
    bool is_tcp = layers.transport && layers.protocol == 6;
    *scope = is_tcp ? scope_of(gpucap_walk_start(packet.data, packet.size, view->link_type),
                               layers.ip[layers.ip_count - 1], SCOPE_PARTS, flow_seed())
                    : 0;
    return is_tcp;
}

void connection_note_scope(struct flow_table *table, struct flow *flow,
                           const struct block_view *view, uint32_t index,
                           const struct flow_metadata *metadata)
{
    uint64_t scope;
    if ((flow->state & 3 * FLOW_HAS_SCOPE) || !read_scope(view, index, &scope))
        return;
    struct extension *extension = flow_extension(flow, EXTENSION_SUCCESSOR);
    const struct successor *successor = extension ? (struct successor *)extension->data : NULL;
    if (successor && successor->side == side_of(metadata) && successor->scope != scope)
        flow_drop_extension(table, flow, extension);
    if (scope && !(extension = flow_add_extension(table, flow, EXTENSION_SCOPE, sizeof scope)))
        return;
    if (scope)
        memcpy(extension->data, &scope, sizeof scope);
    flow->state |= FLOW_HAS_SCOPE << side_of(metadata);
}

bool connection_has_other_scope(const struct flow *flow, const struct block_view *view,
                                uint32_t index)
{
    const struct extension *extension = flow_extension(flow, EXTENSION_SCOPE);
    uint64_t scope;
    return read_scope(view, index, &scope) &&
           scope != (extension ? *(const uint64_t *)extension->data : 0);
}

static bool has_seen(const struct flow *flow, unsigned side)
{
    return flow->state & (FLOW_SENT_SYN | FLOW_SENT_OTHER) << side;
}

/* Whether a SYN may be this connection's own, even if the table missed its beginning. */
static bool is_sent_again(const struct flow *flow, const struct flow_metadata *metadata)
{
    unsigned side = side_of(metadata);
    uint32_t behind = flow->first_sequences[side] - metadata->sequence;
    return flow->state & FLOW_SENT_SYN << side
               ? !behind
               : has_seen(flow, side) && behind <= RESEND_WINDOW_BYTES;
}

/* For a SYN. An end's first packet may be a SYN that its answer has overtaken. */
static bool may_begin_connection(const struct flow *flow, const struct flow_metadata *metadata)
{
    unsigned side = side_of(metadata);
    bool is_answer = metadata->flags & METADATA_ACK;
    if (connection_is_closed(flow) && !is_answer)
        return true;
    if (has_seen(flow, side))
        return !is_sent_again(flow, metadata);
    return (flow->state & FLOW_SENT_OTHER << !side) && (connection_is_closed(flow) || !is_answer);
}

static bool follows_syn(const struct successor *successor, uint32_t number)
{
    return number - (successor->sequence + 1) <= successor->size;
}

static bool acknowledges(const struct successor *successor, const struct block_view *view,
                         uint32_t index)
{
    struct packet packet = view_packet(view, index);
    struct gpucap_layers layers;
    gpucap_parse(packet.data, packet.size, view->link_type, &layers);
    return layers.transport && layers.protocol == 6 &&
           follows_syn(successor, gpucap_read_32(packet.data + layers.transport + 8));
}

static bool confirms(const struct flow *flow, const struct successor *successor,
                     const struct block_view *view, uint32_t index,
                     const struct flow_metadata *metadata)
{
    uint32_t flags = metadata->flags & (METADATA_SYN | METADATA_RST | METADATA_ACK);
    bool is_finished = connection_is_finished(flow);
    if (side_of(metadata) == successor->side)
        return flags == METADATA_ACK && follows_syn(successor, metadata->sequence) &&
               (is_finished || !has_seen(flow, !successor->side));
    if (flags != (METADATA_SYN | METADATA_ACK))
        return is_finished && (flags & METADATA_ACK) && acknowledges(successor, view, index);
    if (connection_is_closed(flow) || !is_sent_again(flow, metadata))
        return true;
    /* It may be a late copy. Where the table missed the handshake, so may the SYN. */
    return has_seen(flow, successor->side) && acknowledges(successor, view, index);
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
    successor->flow.extensions = NULL;
    flow_restart(table, flow);
    *flow = next;
}

struct connection_step connection_take(struct flow_table *table, struct flow *flow,
                                       const struct block_view *view, const struct item *item,
                                       const struct flow_metadata *metadata)
{
    struct extension *extension = flow_extension(flow, EXTENSION_SUCCESSOR);
    struct successor *successor = extension ? (struct successor *)extension->data : NULL;
    if (successor && item->clock_ns > successor->flow.last_ns + SUCCESSOR_NS) {
        flow_drop_extension(table, flow, extension);
        successor = NULL;
    }
    if (successor && confirms(flow, successor, view, item->index, metadata)) {
        take_over(table, flow, successor);
        return (struct connection_step){NULL, HELD_TAKES_OVER};
    }
    if (!(metadata->flags & METADATA_SYN) || !may_begin_connection(flow, metadata))
        return (struct connection_step){0};

    unsigned role = HELD_OPENS;
    if (!successor || successor->side != side_of(metadata) ||
        successor->sequence != metadata->sequence) {
        flow_drop_extension(table, flow, flow_extension(flow, EXTENSION_SUCCESSOR));
        if (!(extension = flow_add_extension(table, flow, EXTENSION_SUCCESSOR, sizeof *successor)))
            return (struct connection_step){0};
        successor = (struct successor *)extension->data;
        *successor = (struct successor){.side = side_of(metadata),
                                        metadata->sequence,
                                        metadata->flags >> METADATA_SIZE_SHIFT,
                                        0};
        read_scope(view, item->index, &successor->scope);
        role |= HELD_OPENS_FIRST;
    }
    successor->flow.last_ns = item->clock_ns;
    return (struct connection_step){&successor->flow, role};
}
