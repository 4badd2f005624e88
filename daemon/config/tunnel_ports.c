#include "config/tunnel_ports.h"

#include <stdlib.h>
#include <string.h>

#include <gpucap/kinds.h>

#include "config/units.h"

static const char *const names[] = {"vxlan", "vxlan-gpe", "geneve", "gtp",    "gre",    "mpls",
                                    "l2tp",  "capwap",    "tzsp",   "hp-erm", "teredo", NULL};
static const uint16_t kinds[COUNT_OF(names) - 1] = {
    GPUCAP_VXLAN, GPUCAP_VXLAN_GPE, GPUCAP_GENEVE, GPUCAP_GTP,    GPUCAP_GRE,   GPUCAP_MPLS,
    GPUCAP_L2TP,  GPUCAP_CAPWAP,    GPUCAP_TZSP,   GPUCAP_HP_ERM, GPUCAP_TEREDO};

static struct tunnel_ports in_force;

int tunnel_ports_add(struct tunnel_ports *ports, const char *tunnel, const char *number,
                     struct error *error)
{
    int choice;
    uint64_t value;
    if (parse_choice("the tunnel", tunnel, names, &choice, error) ||
        parse_number("a port", number, 1, UINT16_MAX, &value, error))
        return -1;
    struct tunnel_port *end = ports->items + ports->count;
    struct tunnel_port *place = ports->items;
    while (place < end && place->number < value)
        place++;
    if (place < end && place->number == value)
        return place->kind == kinds[choice]
                   ? 0
                   : fail_usage(error, "port %u is given to two tunnels", place->number);
    if (ports->count == MAX_TUNNEL_PORTS)
        return fail_usage(error, "there can be at most %d such ports", MAX_TUNNEL_PORTS);
    memmove(place + 1, place, (size_t)(end - place) * sizeof *place);
    *place = (struct tunnel_port){(uint16_t)value, kinds[choice]};
    ports->count++;
    return 0;
}

char *tunnel_ports_spell(const struct tunnel_ports *ports)
{
    char text[MAX_TUNNEL_PORTS * sizeof "vxlan-gpe=65535,"] = "";
    char *end = text;
    for (uint32_t i = 0; i < ports->count; i++)
        for (size_t kind = 0; kind < COUNT_OF(kinds); kind++)
            if (kinds[kind] == ports->items[i].kind)
                end += sprintf(end, "%s%s=%u", i ? "," : "", names[kind], ports->items[i].number);
    return text_copy(text);
}

int tunnel_ports_parse(const char *text, struct tunnel_ports *ports, struct error *error)
{
    char *copy = text_copy(text);
    int result = 0;
    *ports = (struct tunnel_ports){0};
    for (char *rest = *copy ? copy : NULL, *number; result == 0 && (number = strsep(&rest, ","));) {
        const char *name = strsep(&number, "=");
        result = tunnel_ports_add(ports, name, number ? number : "", error);
    }
    free(copy);
    return result;
}

const struct tunnel_ports *tunnel_ports_in_force(void)
{
    return &in_force;
}

void tunnel_ports_use(const struct tunnel_ports *ports)
{
    if (memcmp(&in_force, ports, sizeof *ports) != 0)
        in_force = *ports;
}

uint32_t gpucap_kind_of_more_ports(uint32_t number)
{
    for (uint32_t i = 0; i < in_force.count; i++)
        if (in_force.items[i].number == number)
            return in_force.items[i].kind;
    return GPUCAP_NOTHING;
}

void tunnel_ports_define(const struct tunnel_ports *ports, FILE *out)
{
    fputs("#define GPUCAP_MORE_UDP_PORTS(ROW)", out);
    for (uint32_t i = 0; i < ports->count; i++)
        fprintf(out, " ROW(%u, %u)", ports->items[i].number, ports->items[i].kind);
    fputc('\n', out);
}
