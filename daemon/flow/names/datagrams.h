/* Joins the ClientHellos that one UDP port sends to another, in QUIC or in DTLS. */
#pragma once

#include "flow/names/listener.h"
#include "flow/names/quic.h"
#include "flow/names/window.h"

/* A QUIC client may open several connections at once from one port. */
#define DATAGRAM_HELLOS 4

struct hello_bytes {
    struct byte_window window; /* its base moves past a hello that has nothing more to give */
    bool is_named;             /* the name of the one at its base has been heard */
};

/* It starts as zeros. */
struct datagrams {
    unsigned count; /* the latest few are kept */
    struct hello {
        struct hello_bytes bytes;
        uint64_t number;   /* QUIC's next packet number, or some of DTLS's random bytes */
        struct quic_id id; /* for DTLS, the message's length and number */
    } hellos[DATAGRAM_HELLOS];
};

/* Returns false if there is nothing to remember. */
bool datagrams_take(struct datagrams *datagrams, const uint8_t *payload, uint32_t size,
                    struct listener *listener);

/* Of unfinished hellos, with their gaps. */
uint32_t datagrams_held_bytes(const struct datagrams *datagrams);

void datagrams_clear(struct datagrams *datagrams, struct meter *meter);
