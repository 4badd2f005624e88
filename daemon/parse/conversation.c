#include "parse/conversation.h"

#include <netinet/in.h>
#include <nettle/base64.h>
#include <nettle/sha1.h>
#include <string.h>

#define VERSION "1:"

static bool is_icmp(uint32_t protocol)
{
    return protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6;
}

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

/* For one that has its protocol and addresses, the sender's first. In ICMP the type stands for the
 * sender's port, and a message that has no answer keeps its direction. */
static bool complete(struct conversation *conversation, const uint8_t *header, uint32_t size)
{
    struct end *ends = conversation->ends;
    bool is_message = is_icmp(conversation->protocol);
    conversation->has_ports = is_message || flow_protocol_has_ports(conversation->protocol);
    if (conversation->has_ports && size < (is_message ? 2 : 4))
        return false;
    if (is_message) {
        int other = counterpart(conversation->protocol, header[0]);
        ends[0].port[1] = header[0];
        ends[1].port[1] = other < 0 ? header[1] : (uint8_t)other;
        if (other < 0)
            return true;
    } else if (conversation->has_ports) {
        memcpy(ends[0].port, header, 2);
        memcpy(ends[1].port, header + 2, 2);
    }
    if (memcmp(&ends[0], &ends[1], sizeof *ends) > 0) {
        struct end first = ends[0];
        ends[0] = ends[1];
        ends[1] = first;
    }
    return true;
}

bool conversation_of(const uint8_t *packet, const struct gpucap_layers *layers,
                     struct conversation *conversation)
{
    if (!layers->ip_count)
        return false;
    uint32_t size;
    const uint8_t *addresses = gpucap_addresses(packet + layers->ip[layers->ip_count - 1], &size);
    *conversation = (struct conversation){(uint8_t)size, .protocol = (uint8_t)layers->protocol};
    for (size_t side = 0; side < 2; side++) {
        if (size == 4)
            memcpy(conversation->ends[side].address, addresses + 4 * side, 4);
        else
            memcpy(conversation->ends[side].address, addresses + 16 * side, 16);
    }
    uint32_t start = layers->transport ? layers->transport : layers->payload;
    return complete(conversation, packet + start,
                    layers->fragment == GPUCAP_LATER_FRAGMENT
                        ? 0
                        : layers->payload + layers->payload_size - start);
}

bool conversation_named(const struct flow_name *name, const uint8_t message[2],
                        struct conversation *conversation)
{
    uint16_t ports[] = {htons(name->ports[0]), htons(name->ports[1])};
    *conversation = (struct conversation){(uint8_t)name->address_size, .protocol = name->protocol};
    for (size_t side = 0; side < 2; side++)
        memcpy(conversation->ends[side].address, name->addresses[side], name->address_size);
    uint8_t header[sizeof ports] = {0};
    uint32_t size = is_icmp(name->protocol) ? 2 * !!message : name->has_ports * sizeof ports;
    if (size)
        memcpy(header, is_icmp(name->protocol) ? message : (const void *)ports, size);
    return complete(conversation, header, size);
}

struct community_id community_id_of(const struct conversation *conversation)
{
    const struct end *ends = conversation->ends;
    uint8_t text[2 + 2 * sizeof *ends + 2] = {0};
    uint8_t *at = text + 2;
    for (size_t side = 0; side < 2; side++, at += conversation->address_size)
        memcpy(at, ends[side].address, sizeof ends->address);
    at = mempcpy(at, (const uint8_t[]){conversation->protocol, 0}, 2);
    for (size_t side = 0; side < 2 && conversation->has_ports; side++)
        at = mempcpy(at, ends[side].port, 2);
    struct community_id id;
    struct sha1_ctx sha1;
    sha1_init(&sha1);
    sha1_update(&sha1, (size_t)(at - text), text);
    sha1_digest(&sha1, sizeof id.bytes, id.bytes);
    return id;
}

void community_id_spell(struct community_id id, char text[COMMUNITY_ID_BYTES])
{
    char *digits = stpcpy(text, VERSION);
    base64_encode_raw(digits, sizeof id.bytes, id.bytes);
    digits[BASE64_ENCODE_RAW_LENGTH(sizeof id.bytes)] = '\0';
}

int community_id_parse(const char *text, struct community_id *id, struct error *error)
{
    const size_t digit_count = BASE64_ENCODE_RAW_LENGTH(sizeof id->bytes);
    uint8_t bytes[COMMUNITY_ID_BYTES];
    size_t size = 0;
    struct base64_decode_ctx base64;
    base64_decode_init(&base64);
    if (strncmp(text, VERSION, strlen(VERSION)) != 0 ||
        strlen(text) != strlen(VERSION) + digit_count ||
        !base64_decode_update(&base64, &size, bytes, digit_count, text + strlen(VERSION)) ||
        size != sizeof id->bytes)
        return fail_usage(
            error, "\"%s\" is not a Community ID, such as 1:LQU9qZlK+B5F3KDmev6m5PMibrg=", text);
    memcpy(id->bytes, bytes, size);
    return 0;
}
