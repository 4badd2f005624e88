/* More UDP ports for tunnels. The parser runs all over gpucap, so a process has one set in force.
 */
#pragma once

#include <stdio.h>

#include "base/error.h"

#define MAX_TUNNEL_PORTS 32

/* In the order of their numbers, and then zeros. */
struct tunnel_ports {
    uint32_t count;
    struct tunnel_port {
        uint16_t number;
        uint16_t kind; /* an enum gpucap_kind */
    } items[MAX_TUNNEL_PORTS];
};

int tunnel_ports_add(struct tunnel_ports *ports, const char *tunnel, const char *number,
                     struct error *error);

/* Both are like "vxlan=4788,gtp=2153", or empty. The caller frees the first's. */
char *tunnel_ports_spell(const struct tunnel_ports *ports);
int tunnel_ports_parse(const char *text, struct tunnel_ports *ports, struct error *error);

const struct tunnel_ports *tunnel_ports_in_force(void);

/* While no other thread parses a packet, unless it gives the same ports again. */
void tunnel_ports_use(const struct tunnel_ports *ports);

/* A line that gives them to the parser in device code. */
void tunnel_ports_define(const struct tunnel_ports *ports, FILE *out);
