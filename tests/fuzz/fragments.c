/* A libFuzzer target for the reassembler behind `strip`. Each fragment has a byte of flags, one for
 * its offset and one for its size. */
#include <net/ethernet.h>
#include <stdlib.h>
#include <string.h>

#include "flow/reassembler.h"
#include "flow/strip.h"

#define HEAD_BYTES 3
#define FLAG_MORE 1
#define FLAG_IPV6 2
#define FLAG_OTHER_DATAGRAM 4
#define FLAG_CUT 8
#define FLAG_LATE 16
#define PROTOCOL_SHIFT 6

/* The caller frees its bytes. */
static struct packet make_fragment(const uint8_t *head, uint8_t size, uint64_t time_ns)
{
    static const uint8_t protocols[] = {4, 17, 41, 47};
    uint8_t protocol = protocols[*head >> PROTOCOL_SHIFT];
    uint8_t name = *head & FLAG_OTHER_DATAGRAM;
    uint8_t more = *head & FLAG_MORE;
    uint8_t offset = head[1] % 32;
    uint8_t length = size + (*head & FLAG_CUT);
    const uint8_t ipv4[22] = {8, 0,    0x45,      0,      0, length + 20,
                              0, name, more << 5, offset, 0, protocol};
    const uint8_t ipv6[50] = {
        0x86, 0xdd, 0x60, [7] = length + 8, 44, [42] = protocol, [45] = offset << 3 | more, name};
    size_t header_size = *head & FLAG_IPV6 ? sizeof ipv6 : sizeof ipv4;
    uint32_t total = (uint32_t)(2 * (size_t)ETHER_ADDR_LEN + header_size + size);
    uint8_t *bytes = calloc(1, total);
    memcpy(
        mempcpy(bytes + 2 * (size_t)ETHER_ADDR_LEN, *head & FLAG_IPV6 ? ipv6 : ipv4, header_size),
        head + HEAD_BYTES, size);
    return (struct packet){bytes, total, total, time_ns};
}

/* Returns how many there were. */
static size_t drain(struct ready_frames *ready)
{
    size_t count = ready->count;
    for (size_t i = 0; i < count; i++)
        if (ready->packets[i].size > ready->packets[i].wire_length ||
            ready->packets[i].size < ETHER_HDR_LEN)
            abort();
    ready_frames_move_on(ready, count);
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reassembler *reassembler = reassembler_new();
    struct strip_room room = {0};
    struct ready_frames ready = {0};
    uint64_t time_ns = 0;
    size_t open = 0;
    for (size_t at = 0; at + HEAD_BYTES <= size;) {
        uint8_t length = (uint8_t)MIN(data[at + 2] % 200, size - at - HEAD_BYTES);
        time_ns += data[at] & FLAG_LATE ? REASSEMBLY_NS : 1;
        struct packet made = make_fragment(data + at, length, time_ns);
        struct packet frame = made;
        struct packet_metadata metadata = {0};
        strip_packets(&frame, &metadata, 1, false, &room);
        open++;
        open -= reassembler_take(reassembler, frame, metadata, time_ns, &ready);
        open -= drain(&ready);
        if (open != reassembler_waiting(reassembler))
            abort();
        free((void *)made.data);
        at += HEAD_BYTES + length;
    }
    reassembler_expire(reassembler, UINT64_MAX, &ready);
    if (drain(&ready) != open)
        abort();
    ready_frames_clear(&ready);
    reassembler_free(reassembler);
    strip_room_clear(&room);
    return 0;
}
