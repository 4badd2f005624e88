/* Steps over what may lie between Ethernet and IP. <gpucap/headers.h> includes this. */
#ifndef GPUCAP_STEPS_TAG_H
#define GPUCAP_STEPS_TAG_H

#include <gpucap/guesses.h>

/* Two vendor codes say that an Ethernet type follows. */
GPUCAP_STEP(gpucap_step_snap)
{
    return room >= 8 && gpucap_read_32(bytes) == 0xaaaa0300u &&
           (gpucap_read_16(bytes + 4) == 0 || gpucap_read_16(bytes + 4) == 0xf8) &&
           gpucap_pass_typed(walk, 8, 6, 0);
}

GPUCAP_STEP(gpucap_step_pppoe)
{
    return room >= 6 && gpucap_read_16(bytes) == 0x1100 && gpucap_pass(walk, 6, GPUCAP_PPP);
}

/* Nothing says what lies under the last label. The first four bits usually do: 4 or 6 for IP, and 0
 * for a control word. But they may also begin a MAC address. A frame with a VLAN tag also looks
 * like a control word and a frame with none, and then 16 bits of zeros decide. */
GPUCAP_STEP(gpucap_step_mpls)
{
    if (room >= 4 && !(bytes[2] & 1))
        return gpucap_pass(walk, 4, GPUCAP_MPLS);
    if (room <= 4)
        return gpucap_pass_to_ip(walk, 4);
    uint32_t likeness = gpucap_looks_like_ethernet(bytes + 4, room - 4);
    if (likeness && likeness > gpucap_looks_like_ip(bytes + 4, room - 4) &&
        (gpucap_read_16(bytes + 4) || !gpucap_looks_like_ethernet(bytes + 8, room - 8)))
        return gpucap_pass(walk, 4, GPUCAP_ETHERNET);
    return bytes[4] >> 4 ? gpucap_pass_to_ip(walk, 4) : gpucap_pass(walk, 4, GPUCAP_CONTROL_WORD);
}

/* Subtype 1 is a time, whose version says if it has 64 bits or 48. */
GPUCAP_STEP(gpucap_step_arista_stamp)
{
    uint32_t format = room >= 4 && gpucap_read_16(bytes) == 1 ? bytes[3] >> 4 : 0;
    uint32_t size = format == 1 ? 14 : 12;
    return (format == 1 || format == 2) && gpucap_pass_typed(walk, size, size - 2, 1);
}

/* Only if the frame is neither encrypted nor changed. A flag says that the sender is named. */
GPUCAP_STEP(gpucap_step_macsec)
{
    uint32_t size = room && (bytes[0] & 0x20) ? 16 : 8;
    return room && !(bytes[0] & 0x8c) && gpucap_pass_typed(walk, size, size - 2, 1);
}

GPUCAP_STEP(gpucap_step_nsh)
{
    return room >= 8 && bytes[0] >> 6 == 0 && (bytes[1] & 63) >= 2 &&
           gpucap_pass(walk, (bytes[1] & 63u) * 4, gpucap_kind_of_next_protocol(bytes[3]));
}

#endif
