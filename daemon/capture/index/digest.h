/* What an index remembers of a span of packets: their times, their link types, and two Bloom
 * filters: of their addresses and ports, and of their conversations and datagrams. */
#pragma once

#include "capture/index/keys.h"
#include "parse/conversation.h"
#include "parse/ip_fragment.h"

#define SPAN_BYTES MIB
#define KEY_FILTER_MAX_BYTES (16 * KIB)
#define FLOW_FILTER_MAX_BYTES (8 * KIB)
/* These two are among the families. */
#define SPAN_HAS_FIRST_FRAGMENTS (1u << 30)
#define SPAN_HAS_LOSSES (1u << 31) /* so it is read for any query */
#define RECENT_CONVERSATIONS 256

/* As it is stored, with its filters after it. */
struct span {
    uint64_t start;
    uint64_t end;
    uint64_t first_ns;
    uint64_t last_ns;
    uint64_t fingerprint;
    uint32_t families; /* a bit for each */
    uint16_t key_filter_bytes;
    uint16_t flow_filter_bytes; /* 0 in version 1, which also has no inner keys */
    uint32_t key_filter_check;
    uint32_t flow_filter_check;
    uint64_t check;
};

static inline size_t span_filter_bytes(const struct span *span)
{
    return (size_t)span->key_filter_bytes + span->flow_filter_bytes;
}

struct digest {
    struct span span;
    uint8_t filters[KEY_FILTER_MAX_BYTES + FLOW_FILTER_MAX_BYTES];
};

/* One that is being made. */
struct draft {
    struct digest digest;
    struct conversation recent[RECENT_CONVERSATIONS]; /* it has these, which spares their SHA-1 */
};

void draft_reset(struct draft *draft);
void draft_add(struct draft *draft, uint32_t link_type, const struct packet *packet);

/* Resets it, and returns a digest with filters to suit a span of that size before compression. The
 * caller sets its place and frees it. NULL if the span has no packet. */
struct digest *draft_seal(struct draft *draft, uint64_t size_bytes);

/* The keys of the flow filter. */
uint64_t flow_key_of_id(const struct community_id *id);
uint64_t flow_key_of_datagram(const struct flow_key *name);

bool digest_may_have(const struct digest *digest, const struct keys *keys);
bool digest_may_have_flow(const struct digest *digest, const uint64_t keys[], size_t count);
