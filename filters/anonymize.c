/* Replaces IP addresses with pseudonyms, and mends the checksums. Addresses that share a prefix get
 * pseudonyms that share one as long, and a key always gives the same.
 *
 *     head -c 16 /dev/urandom > key.bin
 *     gpucap -r day.pcap --kernel anonymize.c --load-buffer key=key.bin --parallel -w shared.pcap
 *
 * It keeps only TCP and UDP directly over one plain IP header, since tunnels, options, extension
 * headers, ICMP and ARP can hold more addresses. MAC addresses and payloads stay as they are. */
#include <OpenNetK/Kernel.h>
#include <gpucap/parse.h>

#ifdef GPUCAP_READONLY
#error "with readonly, the real addresses would be written"
#endif

#define TCP 6
#define UDP 17
#define ROTATE(word, by) ((word) << (by) | (word) >> (64 - (by)))

OPEN_NET_DEVICE void stir(uint64_t *v, int rounds)
{
    while (rounds--) {
        v[0] += v[1];
        v[2] += v[3];
        v[1] = ROTATE(v[1], 13) ^ v[0];
        v[3] = ROTATE(v[3], 16) ^ v[2];
        v[0] = ROTATE(v[0], 32) + v[3];
        v[2] += v[1];
        v[1] = ROTATE(v[1], 17) ^ v[2];
        v[3] = ROTATE(v[3], 21) ^ v[0];
        v[2] = ROTATE(v[2], 32);
    }
}

/* SipHash-2-4 of 18 bytes: the prefix, its length in bits, and the address's size. */
OPEN_NET_DEVICE uint64_t hash_prefix(OPEN_NET_GLOBAL const uint64_t *key, const uint64_t *prefix,
                                     uint32_t bits, uint32_t size)
{
    uint64_t words[3] = {prefix[0], prefix[1], bits | size << 8 | 18ul << 56};
    uint64_t v[4] = {key[0] ^ 0x736f6d6570736575ul, key[1] ^ 0x646f72616e646f6dul,
                     key[0] ^ 0x6c7967656e657261ul, key[1] ^ 0x7465646279746573ul};
    for (int i = 0; i < 3; i++) {
        v[3] ^= words[i];
        stir(v, 2);
        v[0] ^= words[i];
    }
    v[2] ^= 0xff;
    stir(v, 4);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

/* Flips each bit or not, by the bits before it. Returns what that adds to a checksum's sum. */
OPEN_NET_DEVICE uint32_t disguise(OPEN_NET_GLOBAL const uint64_t *key,
                                  OPEN_NET_GLOBAL uint8_t *address, uint32_t size)
{
    uint64_t prefix[2] = {0, 0};
    uint32_t change = 0;
    for (uint32_t at = 0; at < size; at++) {
        uint32_t old = address[at];
        for (uint32_t bit = 0; bit < 8; bit++) {
            address[at] ^= (hash_prefix(key, prefix, at * 8 + bit, size) & 1) << (7 - bit);
            prefix[at / 8] |= (uint64_t)(old & 0x80 >> bit) << at % 8 * 8;
        }
        change += 0xffff + (address[at] - old) * (at % 2 ? 1 : 256);
    }
    return change;
}

/* As in RFC 1624, which needs only the header, so it suits cut packets and first fragments. */
OPEN_NET_DEVICE void mend(OPEN_NET_GLOBAL uint8_t *checksum, uint32_t change, int is_udp)
{
    uint32_t sum = (0xffff - gpucap_read_16(checksum) + change) % 0xffff;
    uint32_t value = sum || is_udp ? 0xffff - sum : 0;
    checksum[0] = (uint8_t)(value >> 8);
    checksum[1] = (uint8_t)value;
}

OPEN_NET_KERNEL void Filter(OPEN_NET_GLOBAL OpenNet_BufferHeader *aBufferHeader,
                            OPEN_NET_GLOBAL const uint64_t *key)
{
    GPUCAP_STATIC_ASSERT(GPUCAP_BUFFER_BYTES(key) == 16, "the key has 16 bytes");
    OPEN_NET_KERNEL_BEGIN
    OPEN_NET_GLOBAL uint8_t *packet = lBase + lPacketInfo->mOffset_byte;
    struct gpucap_layers layers;
    gpucap_parse(packet, lPacketInfo->mSize_byte, gpucap_link_type(lBase), &layers);
    if (layers.ip_count != 1 || (layers.protocol != TCP && layers.protocol != UDP))
        return;
    OPEN_NET_GLOBAL uint8_t *ip = packet + layers.ip[0];
    uint32_t size = layers.ip_version == 4 ? 4 : 16;
    uint32_t next = layers.fragment == GPUCAP_LATER_FRAGMENT ? layers.payload : layers.transport;
    if (next != layers.ip[0] + (size == 4 ? 20 : 40))
        return;

    /* In both versions the addresses end the header. */
    uint32_t change =
        disguise(key, packet + next - 2 * size, size) + disguise(key, packet + next - size, size);
    if (size == 4)
        mend(ip + 10, change, 0);
    if (layers.transport && layers.protocol == TCP)
        mend(packet + next + 16, change, 0);
    else if (layers.transport && gpucap_read_16(packet + next + 6)) /* 0 is no checksum */
        mend(packet + next + 6, change, 1);
    lPacketInfo->mSendTo = OPEN_NET_PACKET_PROCESSED | 1 << ADAPTER_INDEX;
    OPEN_NET_KERNEL_END
}
