/* A flow as a user writes it: "tcp 192.0.2.1:1024 [2001:db8::1]:80", or "icmp 192.0.2.1 192.0.2.2".
 */
#pragma once

#include "base/error.h"

struct flow_name {
    uint8_t protocol;
    bool has_ports;
    unsigned address_size; /* 4 or 16 */
    uint8_t addresses[2][16];
    uint16_t ports[2];
};

/* A name as tcpdump or Suricata has it, in any case, or a number. */
int flow_protocol_parse(const char *text, uint8_t *protocol, struct error *error);

bool flow_protocol_has_ports(uint8_t protocol);

int flow_name_parse(const char *text, struct flow_name *name, struct error *error);
