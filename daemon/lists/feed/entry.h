/* What kind of indicator a text is, and the keys by which packets find it. */
#pragma once

#include "lists/device/table.h"
#include "lists/hosts.h"

/* After the ENTRY_ values: the kinds that no list keeps. */
enum {
    ENTRY_FILE_HASH = ENTRY_KINDS,
    ENTRY_OTHER,   /* nothing that gpucap can see, such as an e-mail address */
    ENTRY_COMPLEX, /* it holds only under further conditions */
    ENTRY_RETIRED, /* revoked, expired, or not for detection */
    ENTRY_ALL_KINDS,
    ENTRY_ANY = 0, /* as a feed's word on it: the text will tell */
};

/* A key has its kind, may gain a slash, and spells out a host that is one number. */
#define ENTRY_KEY_GROWTH_BYTES (2 + sizeof "255.255.255.255")
/* The longest key of an address with a port, a URL or a fingerprint. */
#define ENTRY_KEY_MAX_BYTES (LIST_LINE_MAX_BYTES + ENTRY_KEY_GROWTH_BYTES)

/* By its shape alone. Text that is no indicator gives the kind that it is most like. */
unsigned entry_guess(struct span text);

/* A domain without the port that may follow it, which no list keeps. */
struct span entry_without_port(struct span domain);

/* The kind itself; or for an exception, the kind that it spares. An address is spared as a prefix.
 */
static inline unsigned entry_subject(struct span text, unsigned kind)
{
    return kind != ENTRY_EXCEPTION ? kind : span_has(text, "/") ? ENTRY_ADDRESS : ENTRY_DOMAIN;
}

/* Returns what is wrong with it, or NULL. For other kinds than addresses and domains, it also makes
 * the key, which starts with the kind. */
const char *entry_parse(struct span text, unsigned kind, uint8_t key[ENTRY_KEY_MAX_BYTES],
                        uint32_t *key_size);

/* The key for a host in lower case and a request's target. Each escape becomes its byte, and a
 * fragment is left out. Returns its size, at most 2 more than theirs. */
uint32_t entry_url_key(struct span host, struct span target, uint8_t *key);
