#include "flow/reassembler.h"

#include <net/ethernet.h>
#include <stdlib.h>
#include <string.h>

#include "flow/device/describe.h"
#include "flow/device/scope.h"
#include "flow/plan.h"
#include "flow/strip.h"
#include "flow/table.h"
#include "parse/checksum.h"
#include "parse/ip_fragment.h"

#define PIECES_MOST 64
/* Of a chain, which a mirror's copies and a flood of one identification make long. */
#define SEARCHED_MOST 16
#define IPV6_HEADER_BYTES 40

/* A copy of a fragment. */
struct piece {
    struct piece *next;
    struct packet frame;
    uint32_t interface;
    struct ip_fragment layer;
    uint8_t bytes[];
};

struct datagram {
    struct flow_key name;
    uint64_t earlier; /* with the same hash */
    uint64_t clock_ns;
    bool is_plain;    /* it is no tunnel's, so its later fragments need not wait */
    bool shares_name; /* with another of the last second, whose fragments may be among its own */
    unsigned piece_count;
    uint32_t size; /* 0 until its last fragment has come */
    uint32_t seen_bytes;
    struct piece *pieces; /* as they came */
    struct piece *first;  /* or NULL */
};

struct reassembler {
    /* Datagrams are numbered from 1, and the oldest make way. */
    uint64_t count;
    uint64_t ended;
    size_t used_bytes;
    size_t piece_count;
    uint64_t newest[REASSEMBLY_DATAGRAMS]; /* by hash */
    struct datagram datagrams[REASSEMBLY_DATAGRAMS];

    struct strip_room strip_room;
};

struct reassembler *reassembler_new(void)
{
    return allocate(sizeof(struct reassembler));
}

/* Returns its pieces, which are then the caller's. It takes no more, but keeps its name. */
static struct piece *take_pieces(struct reassembler *reassembler, struct datagram *datagram)
{
    struct piece *pieces = datagram->pieces;
    for (const struct piece *piece = pieces; piece; piece = piece->next)
        reassembler->used_bytes -= sizeof *piece + piece->frame.size;
    reassembler->piece_count -= datagram->piece_count;
    *datagram =
        (struct datagram){datagram->name, datagram->earlier, .clock_ns = datagram->clock_ns};
    return pieces;
}

/* The rules that a piece has met may be gone by now, so it gets those of the packet in hand. */
static void release(struct piece *piece, const struct piece *end, uint64_t rules,
                    struct ready_frames *ready)
{
    for (; piece != end; piece = piece->next)
        ready_frames_add(ready, piece->frame,
                         (struct packet_metadata){.rules = rules, .interface = piece->interface},
                         piece);
}

static struct datagram *numbered(struct reassembler *reassembler, uint64_t number)
{
    return number > reassembler->ended ? &reassembler->datagrams[number % REASSEMBLY_DATAGRAMS]
                                       : NULL;
}

void reassembler_expire(struct reassembler *reassembler, uint64_t clock_ns,
                        struct ready_frames *ready)
{
    for (; reassembler->ended < reassembler->count; reassembler->ended++) {
        struct datagram *oldest = numbered(reassembler, reassembler->ended + 1);
        if (clock_ns <= oldest->clock_ns + REASSEMBLY_NS &&
            reassembler->count - reassembler->ended < REASSEMBLY_DATAGRAMS &&
            reassembler->used_bytes <= REASSEMBLY_BYTES)
            break;
        release(take_pieces(reassembler, oldest), NULL, 0, ready);
    }
}

static uint64_t *chain_of(struct reassembler *reassembler, const struct flow_key *name)
{
    return &reassembler->newest[(flow_hash_of(name, flow_seed()) >> FLOW_HASH_FLAG_BITS) %
                                REASSEMBLY_DATAGRAMS];
}

/* Gives those of that name, the newest first, and returns how many. */
static unsigned find(struct reassembler *reassembler, const struct flow_key *name,
                     struct datagram *found[SEARCHED_MOST])
{
    unsigned count = 0;
    struct datagram *datagram = numbered(reassembler, *chain_of(reassembler, name));
    for (int i = 0; datagram && i < SEARCHED_MOST; i++) {
        if (flow_key_equals(&datagram->name, name))
            found[count++] = datagram;
        datagram = numbered(reassembler, datagram->earlier);
    }
    return count;
}

/* Expiry has left room. */
static struct datagram *begin(struct reassembler *reassembler, const struct flow_key *name,
                              uint64_t clock_ns)
{
    uint64_t *newest = chain_of(reassembler, name);
    struct datagram *datagram = numbered(reassembler, ++reassembler->count);
    *datagram = (struct datagram){*name, *newest, .clock_ns = clock_ns};
    *newest = reassembler->count;
    return datagram;
}

static uint64_t time_apart(const struct piece *piece, uint64_t time_ns)
{
    return MAX(time_ns, piece->frame.time_ns) - MIN(time_ns, piece->frame.time_ns);
}

/* A fragment that overlaps is of another copy of the datagram, or of a later one. History comes
 * faster than it arrived, so the packets' own times count too. */
static bool fits(const struct datagram *datagram, const struct ip_fragment *layer, uint64_t time_ns)
{
    uint32_t end = layer->offset + layer->size;
    bool does = datagram->pieces && datagram->piece_count < PIECES_MOST &&
                (!datagram->size || (!layer->is_last && end <= datagram->size));
    for (const struct piece *piece = datagram->pieces; piece && does; piece = piece->next)
        does = time_apart(piece, time_ns) <= REASSEMBLY_NS &&
               (piece->layer.offset + piece->layer.size <= layer->offset ||
                (piece->layer.offset >= end && !layer->is_last));
    return does;
}

static void add(struct reassembler *reassembler, struct datagram *datagram, struct packet frame,
                uint32_t interface, const struct ip_fragment *layer)
{
    struct piece *piece = must(malloc(sizeof *piece + frame.size));
    *piece = (struct piece){NULL, frame, interface, *layer};
    piece->frame.data = memcpy(piece->bytes, frame.data, frame.size);
    struct piece **end = &datagram->pieces;
    while (*end)
        end = &(*end)->next;
    *end = piece;
    datagram->first = layer->offset ? datagram->first : piece;
    datagram->size = layer->is_last ? layer->offset + layer->size : datagram->size;
    datagram->seen_bytes += layer->size;
    datagram->piece_count++;
    reassembler->piece_count++;
    reassembler->used_bytes += sizeof *piece + frame.size;
}

/* For a first fragment. */
static bool shows_tunnel(struct packet frame, const struct ip_fragment *layer)
{
    struct gpucap_walk walk = gpucap_walk_start(frame.data, frame.size, LINK_TYPE_ETHERNET);
    for (int depth = 0; depth < GPUCAP_MAX_HEADERS; depth++) {
        bool is_inside = walk.at >= layer->data;
        uint32_t kind = gpucap_step(&walk);
        if (!kind ||
            (is_inside && (kind == GPUCAP_ETHERNET || kind == GPUCAP_IPV4 || kind == GPUCAP_IPV6)))
            return kind;
    }
    return false;
}

static void write_16(uint8_t *to, uint32_t value)
{
    to[0] = (uint8_t)(value >> 8);
    to[1] = (uint8_t)value;
}

/* Whether a piece may be of another datagram with the same identification. Only then do checksums
 * count, since anonymising a capture often spoils them. */
static bool is_in_doubt(const struct datagram *datagram)
{
    bool is = datagram->shares_name;
    for (const struct piece *piece = datagram->pieces; piece->next; piece = piece->next)
        is |= piece->next->layer.offset < piece->layer.offset ||
              time_apart(piece, piece->next->frame.time_ns) > WHOLE_DATAGRAM_NS;
    return is;
}

/* If the outer checksum is right, a wrong inner one is the sender's own. */
static bool has_wrong_checksum(const struct packet *outer, const struct packet *inner)
{
    enum checksum checksum = checksum_check(outer);
    return (checksum == CHECKSUM_ABSENT ? checksum_check(inner) : checksum) == CHECKSUM_WRONG;
}

/* Sets the frame to what a whole datagram carries, adds to the network, and returns the frame's
 * bytes, which the caller frees. Returns NULL if the pieces do not make a sound packet of a tunnel.
 */
static uint8_t *join(struct reassembler *reassembler, const struct datagram *datagram,
                     struct packet *frame, uint32_t *network)
{
    uint32_t start = datagram->first->layer.data;
    uint32_t size = start + datagram->size;
    bool is_ipv4 = datagram->first->bytes[ETHER_HDR_LEN] >> 4 == 4;
    uint32_t length = size - ETHER_HDR_LEN - (is_ipv4 ? 0 : IPV6_HEADER_BYTES);
    if (length > UINT16_MAX)
        return NULL;
    uint8_t *bytes = memcpy(must(malloc(size)), datagram->first->bytes, start);
    for (const struct piece *piece = datagram->pieces; piece; piece = piece->next)
        memcpy(bytes + start + piece->layer.offset, piece->bytes + piece->layer.data,
               piece->layer.size);
    /* The outer headers need only be right enough to be stripped. */
    write_16(bytes + ETHER_HDR_LEN + (is_ipv4 ? 2 : 4), length);
    write_16(is_ipv4 ? bytes + ETHER_HDR_LEN + 6 : bytes + start - IPV6_FRAGMENT_HEADER_BYTES + 2,
             0);
    const struct packet outer = {bytes, size, size, frame->time_ns};
    struct packet inner = outer;
    struct packet_metadata metadata = {0};
    strip_packets(&inner, &metadata, 1, false, &reassembler->strip_room);
    if (inner.size == size || (is_in_doubt(datagram) && has_wrong_checksum(&outer, &inner))) {
        free(bytes);
        return NULL;
    }
    inner.data = memmove(bytes, inner.data, inner.size);
    *frame = inner;
    *network += metadata.network;
    return bytes;
}

/* Returns the datagram that it has been added to, or NULL if it is to be sent as it is. */
static struct datagram *place(struct reassembler *reassembler, struct packet frame,
                              struct packet_metadata metadata, uint64_t clock_ns,
                              struct ready_frames *ready)
{
    struct ip_fragment layer;
    struct datagram *found[SEARCHED_MOST];
    if (!strip_may_need_joining(&frame, &layer))
        return NULL;
    scope_apply(&layer.name, metadata.network);
    reassembler_expire(reassembler, clock_ns, ready);
    unsigned count = find(reassembler, &layer.name, found);
    bool is_intact = layer.size && layer.data + layer.size <= frame.size;
    if (!layer.offset && !(is_intact && shows_tunnel(frame, &layer))) {
        while (count--)
            if (!found[count]->first)
                release(take_pieces(reassembler, found[count]), NULL, metadata.rules, ready);
        begin(reassembler, &layer.name, clock_ns)->is_plain = true;
        return NULL;
    }
    if (!is_intact || (layer.offset && count && found[0]->is_plain))
        return NULL;
    unsigned chosen = 0;
    while (chosen < count && !fits(found[chosen], &layer, frame.time_ns))
        chosen++;
    struct datagram *datagram =
        chosen < count ? found[chosen] : begin(reassembler, &layer.name, clock_ns);
    datagram->shares_name |= count > (chosen < count);
    add(reassembler, datagram, frame, metadata.interface, &layer);
    return datagram;
}

static void free_pieces(struct piece *piece)
{
    for (struct piece *next; piece; piece = next) {
        next = piece->next;
        free(piece);
    }
}

/* For pieces that do not make a packet. Those that came last, in order, may be the start of one,
 * and the others left over from an earlier one with the same identification. */
static void begin_again(struct reassembler *reassembler, struct datagram *datagram, uint64_t rules,
                        uint64_t clock_ns, struct ready_frames *ready)
{
    struct flow_key name = datagram->name;
    struct piece *pieces = take_pieces(reassembler, datagram);
    struct piece *kept = NULL;
    for (struct piece *piece = pieces; piece->next; piece = piece->next)
        if (piece->next->layer.offset < piece->layer.offset || !(kept || piece->next->next))
            kept = piece->next;
    release(pieces, kept, rules, ready);
    reassembler_expire(reassembler, clock_ns, ready);
    datagram = begin(reassembler, &name, clock_ns);
    datagram->shares_name = true;
    for (const struct piece *piece = kept; piece; piece = piece->next)
        add(reassembler, datagram, piece->frame, piece->interface, &piece->layer);
    free_pieces(kept);
}

unsigned reassembler_take(struct reassembler *reassembler, struct packet frame,
                          struct packet_metadata metadata, uint64_t clock_ns,
                          struct ready_frames *ready)
{
    unsigned fewer = 0;
    uint8_t *owned = NULL;
    /* What a tunnel carries may be a fragment of another tunnel's packet. */
    for (struct datagram *datagram;
         (datagram = place(reassembler, frame, metadata, clock_ns, ready));) {
        free(owned);
        if (datagram->seen_bytes != datagram->size)
            return fewer;
        if (!(owned = join(reassembler, datagram, &frame, &metadata.network))) {
            begin_again(reassembler, datagram, metadata.rules, clock_ns, ready);
            return fewer;
        }
        fewer += datagram->piece_count - 1;
        free_pieces(take_pieces(reassembler, datagram));
    }
    ready_frames_add(ready, frame, metadata, owned);
    return fewer;
}

size_t reassembler_waiting(const struct reassembler *reassembler)
{
    return reassembler->piece_count;
}

void reassembler_free(struct reassembler *reassembler)
{
    strip_room_clear(&reassembler->strip_room);
    free(reassembler);
}
