/* The Community ID, version 1 with seed 0: the name that Zeek, Suricata and Wireshark give a flow.
 */
#pragma once

#include <gpucap/parse.h>

#include "base/event.h"
#include "config/flow_name.h"

/* What the ID is made from. Unused bytes are zeros. */
struct conversation {
    uint8_t address_size;
    uint8_t protocol;
    bool has_ports;
    struct end {
        uint8_t address[16];
        uint8_t port[2];
    } ends[2];
};

struct community_id {
    uint8_t bytes[20];
};

/* Of the innermost IP packet. Returns false if there is none, or if its ports cannot be known. */
bool conversation_of(const uint8_t *packet, const struct gpucap_layers *layers,
                     struct conversation *conversation);

/* `message` is an ICMP message's type and code, or NULL. Returns as conversation_of does. */
bool conversation_named(const struct flow_name *name, const uint8_t message[2],
                        struct conversation *conversation);

struct community_id community_id_of(const struct conversation *conversation);
void community_id_spell(struct community_id id, char text[COMMUNITY_ID_BYTES]);
int community_id_parse(const char *text, struct community_id *id, struct error *error);
