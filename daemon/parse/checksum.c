#include "parse/checksum.h"

#include <net/ethernet.h>
#include <netinet/in.h>

#include <gpucap/parse.h>

#define TCP_CHECKSUM_AT 16
#define UDP_CHECKSUM_AT 6

static uint64_t sum_of(const uint8_t *bytes, uint32_t size)
{
    uint64_t sum = size % 2 ? bytes[size - 1] << 8 : 0;
    for (uint32_t at = 0; at + 1 < size; at += 2)
        sum += gpucap_read_16(bytes + at);
    return sum;
}

enum checksum checksum_check(const struct packet *frame)
{
    struct gpucap_walk walk = gpucap_walk_start(frame->data, frame->size, LINK_TYPE_ETHERNET);
    gpucap_step(&walk);
    uint32_t kind = gpucap_step(&walk);
    if (kind != GPUCAP_IPV4 && kind != GPUCAP_IPV6)
        return CHECKSUM_ABSENT;
    /* Of the other extensions, some change the addresses that count. */
    if (kind == GPUCAP_IPV6 && walk.protocol == IPPROTO_FRAGMENT)
        gpucap_step(&walk);
    uint32_t field = walk.at + (walk.protocol == IPPROTO_TCP ? TCP_CHECKSUM_AT : UDP_CHECKSUM_AT);
    if ((walk.protocol != IPPROTO_TCP && walk.protocol != IPPROTO_UDP) ||
        walk.fragment != GPUCAP_WHOLE || walk.ip_end > frame->size || field + 2 > walk.ip_end ||
        !gpucap_read_16(frame->data + field))
        return CHECKSUM_ABSENT;
    uint32_t address_size;
    const uint8_t *addresses = gpucap_addresses(frame->data + ETHER_HDR_LEN, &address_size);
    uint32_t size = walk.ip_end - walk.at;
    uint64_t sum = sum_of(addresses, 2 * address_size) + walk.protocol + size +
                   sum_of(frame->data + walk.at, size);
    return sum % UINT16_MAX ? CHECKSUM_WRONG : CHECKSUM_RIGHT;
}
