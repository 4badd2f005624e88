#include "flow/community.h"

#include <endian.h>
#include <string.h>

#include "parse/conversation.h"
#include "parse/ip_fragment.h"

static struct flow_name name_of(const struct flow_key *key)
{
    uint64_t last = key->words[KEY_WORDS - 1];
    struct flow_name name = {.protocol = (uint8_t)(last >> KEY_PROTOCOL_SHIFT),
                             .has_ports = last & KEY_HAS_PORTS,
                             .address_size = (uint8_t)(last >> KEY_VERSION_SHIFT) == 4 ? 4 : 16,
                             .ports = {(uint16_t)(last >> 16), (uint16_t)last}};
    for (size_t side = 0; side < 2; side++) {
        uint64_t words[] = {htobe64(key->words[2 * side] << (name.address_size == 4 ? 32 : 0)),
                            htobe64(key->words[2 * side + 1])};
        memcpy(name.addresses[side], words, sizeof words);
    }
    return name;
}

void community_identify(const struct packet *packet, const struct flow_key *borrowed,
                        struct event *event)
{
    struct gpucap_layers layers;
    struct conversation conversation;
    gpucap_parse(packet->data, packet->size, event->link_type, &layers);
    struct flow_name name = borrowed ? name_of(borrowed) : (struct flow_name){0};
    *event->community_id = '\0';
    event->fragment_id = -1;
    if (borrowed && layers.fragment == GPUCAP_LATER_FRAGMENT
            ? conversation_named(&name, NULL, &conversation)
            : conversation_of(packet->data, &layers, &conversation)) {
        community_id_spell(community_id_of(&conversation), event->community_id);
        return;
    }
    struct ip_fragment fragments[GPUCAP_MAX_HEADERS];
    unsigned count = ip_fragments_in(packet, event->link_type, &layers, fragments);
    if (count && layers.ip_count && fragments[count - 1].ip == layers.ip[layers.ip_count - 1])
        event->fragment_id = datagram_identification(&fragments[count - 1].name);
}
