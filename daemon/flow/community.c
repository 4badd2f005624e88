#include "flow/community.h"

#include <endian.h>
#include <netinet/in.h>
#include <nettle/base64.h>
#include <nettle/sha1.h>
#include <string.h>

#include "flow/device/describe.h"

struct ends {
    size_t address_size;
    uint8_t protocol;
    bool has_ports;
    struct end {
        uint8_t address[16];
        uint8_t port[2];
    } each[2];
};

/* The type that answers an ICMP type or is answered by it, or -1. */
static int counterpart(uint32_t protocol, uint8_t type)
{
    static const uint8_t ipv4[] = {8, 0, 10, 9, 13, 14, 15, 16, 17, 18};
    static const uint8_t ipv6[] = {128, 129, 130, 131, 133, 134, 135, 136, 139, 140, 144, 145};
    const uint8_t *pairs = protocol == IPPROTO_ICMP ? ipv4 : ipv6;
    const uint8_t *found =
        memchr(pairs, type, protocol == IPPROTO_ICMP ? sizeof ipv4 : sizeof ipv6);
    return found ? pairs[(found - pairs) ^ 1] : -1;
}

static struct ends ends_of(const struct flow_key *key)
{
    uint64_t last = key->words[KEY_WORDS - 1];
    struct ends ends = {(uint8_t)(last >> KEY_VERSION_SHIFT) == 4 ? 4 : 16,
                        (uint8_t)(last >> KEY_PROTOCOL_SHIFT), .has_ports = last & KEY_HAS_PORTS};
    for (size_t side = 0; side < 2; side++) {
        uint64_t words[] = {htobe64(key->words[2 * side] << (ends.address_size == 4 ? 32 : 0)),
                            htobe64(key->words[2 * side + 1])};
        uint16_t port = htobe16((uint16_t)(last >> (side ? 0 : 16)));
        memcpy(ends.each[side].address, words, sizeof words);
        memcpy(ends.each[side].port, &port, sizeof port);
    }
    return ends;
}

static void swap_ends(struct ends *ends)
{
    struct end first = ends->each[0];
    ends->each[0] = ends->each[1];
    ends->each[1] = first;
}

/* The type stands for the sender's port. A message that has no answer keeps its direction. */
static void add_icmp(struct ends *ends, bool reversed, const uint8_t *message)
{
    int other = counterpart(ends->protocol, message[0]);
    if (reversed)
        swap_ends(ends);
    ends->has_ports = true;
    ends->each[0].port[1] = message[0];
    ends->each[1].port[1] = other < 0 ? message[1] : (uint8_t)other;
    if (other >= 0 && memcmp(&ends->each[0], &ends->each[1], sizeof(struct end)) > 0)
        swap_ends(ends);
}

static void spell(const struct ends *ends, char id[COMMUNITY_ID_BYTES])
{
    uint8_t digest[SHA1_DIGEST_SIZE];
    struct sha1_ctx sha1;
    sha1_init(&sha1);
    sha1_update(&sha1, 2, (const uint8_t[]){0, 0});
    for (int side = 0; side < 2; side++)
        sha1_update(&sha1, ends->address_size, ends->each[side].address);
    sha1_update(&sha1, 2, (const uint8_t[]){ends->protocol, 0});
    for (int side = 0; side < 2 && ends->has_ports; side++)
        sha1_update(&sha1, 2, ends->each[side].port);
    sha1_digest(&sha1, sizeof digest, digest);
    char *text = stpcpy(id, "1:");
    base64_encode_raw(text, sizeof digest, digest);
    text[BASE64_ENCODE_RAW_LENGTH(sizeof digest)] = '\0';
}

void community_id(const struct packet *packet, uint32_t link_type, const struct flow_key *borrowed,
                  char id[COMMUNITY_ID_BYTES])
{
    struct gpucap_layers layers;
    struct flow_key key;
    *id = '\0';
    gpucap_parse(packet->data, packet->size, link_type, &layers);
    if (!layers.ip_count)
        return;
    bool reversed = flow_key_of(packet->data, &layers, &key);
    struct ends ends = ends_of(borrowed ? borrowed : &key);
    bool is_icmp = ends.protocol == IPPROTO_ICMP || ends.protocol == IPPROTO_ICMPV6;
    if (is_icmp && layers.fragment != GPUCAP_LATER_FRAGMENT && layers.payload_size >= 2)
        add_icmp(&ends, reversed, packet->data + layers.payload);
    if (ends.has_ports || (!is_icmp && ends.protocol != IPPROTO_TCP &&
                           ends.protocol != IPPROTO_UDP && ends.protocol != IPPROTO_SCTP))
        spell(&ends, id);
}
