/* Pseudonyms for addresses, which replace them in place. `key` is a buffer of 16 secret bytes, and
 * one key always gives the same. */
#ifndef GPUCAP_PSEUDONYM_H
#define GPUCAP_PSEUDONYM_H

#include <gpucap/backend.h>

#define GPUCAP_ROTATE(word, by) ((word) << (by) | (word) >> (64 - (by)))

GPUCAP_INLINE void gpucap_sip_rounds(uint64_t *v, int rounds)
{
    while (rounds--) {
        v[0] += v[1];
        v[2] += v[3];
        v[1] = GPUCAP_ROTATE(v[1], 13) ^ v[0];
        v[3] = GPUCAP_ROTATE(v[3], 16) ^ v[2];
        v[0] = GPUCAP_ROTATE(v[0], 32) + v[3];
        v[2] += v[1];
        v[1] = GPUCAP_ROTATE(v[1], 17) ^ v[2];
        v[3] = GPUCAP_ROTATE(v[3], 21) ^ v[0];
        v[2] = GPUCAP_ROTATE(v[2], 32);
    }
}

/* SipHash-2-4 of 18 bytes: the prefix, its length in bits, and the address's size. */
GPUCAP_INLINE uint64_t gpucap_hash_prefix(OPEN_NET_GLOBAL const uint64_t *key,
                                          const uint64_t *prefix, uint32_t bits, uint32_t size)
{
    uint64_t words[3] = {prefix[0], prefix[1], bits | size << 8 | 18ul << 56};
    uint64_t v[4] = {key[0] ^ 0x736f6d6570736575ul, key[1] ^ 0x646f72616e646f6dul,
                     key[0] ^ 0x6c7967656e657261ul, key[1] ^ 0x7465646279746573ul};
    for (int i = 0; i < 3; i++) {
        v[3] ^= words[i];
        gpucap_sip_rounds(v, 2);
        v[0] ^= words[i];
    }
    v[2] ^= 0xff;
    gpucap_sip_rounds(v, 4);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

/* `size` is 4 or 16. Each bit is flipped or not by the bits before it, so addresses that share a
 * prefix get pseudonyms that share one as long. */
GPUCAP_INLINE void gpucap_pseudonymize_ip(OPEN_NET_GLOBAL const uint64_t *key,
                                          OPEN_NET_GLOBAL uint8_t *address, uint32_t size)
{
    uint64_t prefix[2] = {0, 0};
    for (uint32_t at = 0; at < size; at++) {
        uint32_t old = address[at];
        for (uint32_t bit = 0; bit < 8; bit++) {
            address[at] ^= (gpucap_hash_prefix(key, prefix, at * 8 + bit, size) & 1) << (7 - bit);
            prefix[at / 8] |= (uint64_t)(old & 0x80 >> bit) << at % 8 * 8;
        }
    }
}

/* The pseudonym is a locally administered address. Only the group bit stays, since the rest of a
 * multicast address holds part of an IP address. */
GPUCAP_INLINE void gpucap_pseudonymize_mac(OPEN_NET_GLOBAL const uint64_t *key,
                                           OPEN_NET_GLOBAL uint8_t *address)
{
    uint64_t whole[2] = {0, 0};
    for (uint32_t at = 0; at < 6; at++)
        whole[0] |= (uint64_t)address[at] << at * 8;
    uint64_t hash = gpucap_hash_prefix(key, whole, 48, 6) >> 2 << 2 | 2 | (whole[0] & 1);
    for (uint32_t at = 0; at < 6; at++)
        address[at] = (uint8_t)(hash >> at * 8);
}

#endif
