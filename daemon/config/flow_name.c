#include "config/flow_name.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "config/units.h"

#define SPACES " \t\r\n"

int flow_protocol_parse(const char *text, uint8_t *protocol, struct error *error)
{
    static const char *const names[UINT8_MAX + 1] = {
        [IPPROTO_ICMP] = "icmp", [IPPROTO_TCP] = "tcp",      [IPPROTO_UDP] = "udp",
        [IPPROTO_GRE] = "gre",   [IPPROTO_ESP] = "esp",      [IPPROTO_ICMPV6] = "ipv6-icmp",
        [IPPROTO_SCTP] = "sctp", [IPPROTO_IPIP] = "ip-in-ip"};
    const char *name = strcasecmp(text, "icmp6") == 0 ? names[IPPROTO_ICMPV6] : text;
    uint64_t number = 0;
    while (number < COUNT_OF(names) && !(names[number] && strcasecmp(name, names[number]) == 0))
        number++;
    char *lower = text_copy(text);
    for (char *at = lower; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    const struct protoent *known = number == COUNT_OF(names) ? getprotobyname(lower) : NULL;
    free(lower);
    if (known)
        number = (uint64_t)known->p_proto;
    else if (*text && !text[strspn(text, "0123456789")])
        number = strtoull(text, NULL, 10);
    *protocol = (uint8_t)number;
    return number <= UINT8_MAX ? 0 : fail_usage(error, "\"%s\" is no IP protocol", text);
}

bool flow_protocol_has_ports(uint8_t protocol)
{
    return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP;
}

static int parse_end(char *text, struct flow_name *name, unsigned end, struct error *error)
{
    char *colon = strrchr(text, ':');
    uint64_t port = 0;
    if (name->has_ports &&
        (!colon || (*text == '[' ? colon[-1] != ']' : colon != strchr(text, ':'))))
        return fail_usage(error, "\"%s\" is not like 192.0.2.1:80 or [2001:db8::1]:80", text);
    if (name->has_ports && parse_number("a port", colon + 1, 0, UINT16_MAX, &port, error))
        return -1;
    name->ports[end] = (uint16_t)port;
    size_t length = name->has_ports ? (size_t)(colon - text) : strlen(text);
    size_t brackets = *text == '[' && text[length - 1] == ']';
    text[length - brackets] = '\0';
    text += brackets;
    unsigned size = strchr(text, ':') ? 16 : 4;
    if (inet_pton(size == 4 ? AF_INET : AF_INET6, text, name->addresses[end]) != 1)
        return fail_usage(error, "\"%s\" is no IP address%s", text,
                          name->has_ports ? "" : "; this protocol has no ports");
    if (end && size != name->address_size)
        return fail_usage(error, "a flow cannot have both an IPv4 and an IPv6 address");
    name->address_size = size;
    return 0;
}

int flow_name_parse(const char *text, struct flow_name *name, struct error *error)
{
    char *copy = text_copy(text);
    char *words[4];
    char *rest;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = strtok_r(i ? NULL : copy, SPACES, &rest);
    *name = (struct flow_name){0};
    int result = !words[2] || words[3]
                     ? fail_usage(error, "a flow is like \"tcp 192.0.2.1:1024 192.0.2.2:80\"")
                     : flow_protocol_parse(words[0], &name->protocol, error);
    name->has_ports = flow_protocol_has_ports(name->protocol);
    for (unsigned end = 0; end < 2 && result == 0; end++)
        result = parse_end(words[1 + end], name, end, error);
    free(copy);
    return result;
}
