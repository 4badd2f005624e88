/* Steps over IP, its extensions, TCP and UDP. <gpucap/headers.h> includes this. */
#ifndef GPUCAP_STEPS_IP_H
#define GPUCAP_STEPS_IP_H

#include <gpucap/walk.h>

/* `length` is 0 if the packet goes on to the end of the frame. */
GPUCAP_INLINE int gpucap_enter_ip(struct gpucap_walk *walk, uint32_t version, uint32_t size,
                                  uint32_t length, uint32_t protocol)
{
    walk->ip_end = length ? walk->at + length : walk->end;
    walk->end = walk->ip_end < walk->end ? walk->ip_end : walk->end;
    walk->ip_version = version;
    walk->protocol = protocol;
    walk->fragment = GPUCAP_WHOLE;
    return gpucap_pass(walk, size, gpucap_kind_of_protocol(protocol, version));
}

GPUCAP_INLINE void gpucap_note_fragment(struct gpucap_walk *walk, uint32_t offset, uint32_t more)
{
    walk->fragment = offset ? GPUCAP_LATER_FRAGMENT : more ? GPUCAP_FIRST_FRAGMENT : GPUCAP_WHOLE;
    if (offset)
        walk->next = GPUCAP_NOTHING;
}

GPUCAP_STEP(gpucap_step_ipv4)
{
    if (room < 20 || bytes[0] >> 4 != 4)
        return 0;
    uint32_t size = (bytes[0] & 15u) * 4;
    uint32_t length = gpucap_read_16(bytes + 2);
    if (size < 20 || size > room || (length && length < size))
        return 0;
    gpucap_enter_ip(walk, 4, size, length, bytes[9]);
    gpucap_note_fragment(walk, gpucap_read_16(bytes + 6) & 0x1fff, bytes[6] & 0x20);
    return 1;
}

/* With protocol 59, "no next header", a length of 0 means what it says. */
GPUCAP_STEP(gpucap_step_ipv6)
{
    if (room < 40 || bytes[0] >> 4 != 6)
        return 0;
    uint32_t length = gpucap_read_16(bytes + 4);
    return gpucap_enter_ip(walk, 6, 40, length || bytes[6] == 59 ? 40 + length : 0, bytes[6]);
}

GPUCAP_STEP(gpucap_step_extension)
{
    if (room < 8)
        return 0;
    uint32_t size = walk->protocol == 44 ? 8 : 8 + bytes[1] * (walk->protocol == 51 ? 4u : 8u);
    if (!gpucap_pass(walk, size, gpucap_kind_of_protocol(bytes[0], walk->ip_version)))
        return 0;
    if (walk->protocol == 44)
        gpucap_note_fragment(walk, gpucap_read_16(bytes + 2) >> 3, bytes[3] & 1);
    walk->protocol = bytes[0];
    return 1;
}

GPUCAP_STEP(gpucap_step_tcp)
{
    return room >= 20 && bytes[12] >> 4 >= 5 &&
           gpucap_pass(walk, (bytes[12] >> 4) * 4u, GPUCAP_NOTHING);
}

GPUCAP_STEP(gpucap_step_udp)
{
    return room >= 8 &&
           gpucap_pass(walk, 8,
                       gpucap_kind_of_ports(gpucap_read_16(bytes), gpucap_read_16(bytes + 2)));
}

#endif
