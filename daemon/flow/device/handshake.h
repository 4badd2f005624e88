/* Device code, which the host compiles too: tells the start of TLS, QUIC and SSH by their bytes. */
#ifndef GPUCAP_DEVICE_HANDSHAKE_H
#define GPUCAP_DEVICE_HANDSHAKE_H

#include "lists/device/hello.h"

#define QUIC_VERSION_1 1u
#define QUIC_VERSION_2 0x6b3343cfu
#define QUIC_DRAFT(number) (0xff000000u + (number))
#define QUIC_MVFST 0xfaceb002u /* Meta's name for draft 27 */
#define QUIC_LONG_HEADER_LEAST_BYTES 7

enum quic_type {
    QUIC_TYPE_INITIAL,
    QUIC_TYPE_EARLY_DATA,
    QUIC_TYPE_HANDSHAKE,
    QUIC_TYPE_RETRY,
};

GPUCAP_INLINE int quic_is_known(OPEN_NET_GLOBAL const uint8_t *packet, uint32_t size)
{
    uint32_t version =
        size >= QUIC_LONG_HEADER_LEAST_BYTES && packet[0] & 0x80 ? gpucap_read_32(packet + 1) : 0;
    return version == QUIC_VERSION_1 || version == QUIC_VERSION_2 || version == QUIC_MVFST ||
           (version >= QUIC_DRAFT(23) && version <= QUIC_DRAFT(34));
}

/* Of a known one. Version 2 numbers the types differently. */
GPUCAP_INLINE uint32_t quic_type_of(OPEN_NET_GLOBAL const uint8_t *packet)
{
    return ((packet[0] >> 4) - (gpucap_read_32(packet + 1) == QUIC_VERSION_2)) & 3u;
}

GPUCAP_INLINE int quic_is_initial(OPEN_NET_GLOBAL const uint8_t *packet, uint32_t size)
{
    return quic_is_known(packet, size) && quic_type_of(packet) == QUIC_TYPE_INITIAL;
}

/* A client's or a server's. Its length has 24 bits, and its own version follows. */
GPUCAP_INLINE int tls_is_hello(OPEN_NET_GLOBAL const uint8_t *record, uint32_t size)
{
    OPEN_NET_GLOBAL const uint8_t *message = record + TLS_RECORD_HEADER_BYTES;
    return size > TLS_RECORD_HEADER_BYTES + 4 && record[0] == TLS_HANDSHAKE && record[1] == 3 &&
           record[2] <= 4 && (message[0] == TLS_CLIENT_HELLO || message[0] == TLS_SERVER_HELLO) &&
           !message[1] && message[4] == 3;
}

/* "SSH-2.0-", or "SSH-1.99" from a server that has both versions. */
GPUCAP_INLINE int ssh_is_banner(OPEN_NET_GLOBAL const uint8_t *line, uint32_t size)
{
    return size >= 8 && gpucap_read_32(line) == 0x5353482du &&
           (gpucap_read_32(line + 4) == 0x322e302du || gpucap_read_32(line + 4) == 0x312e3939u);
}

#endif
