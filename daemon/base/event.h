/* Things worth telling an operator, on their way to the main thread. */
#pragma once

#include <pthread.h>

#include "base/counter.h"
#include "base/error.h"

#define NAME_MAX_BYTES 63
#define EVENT_RING 4096
#define EVENT_MATCHES_MOST 5
#define EVENT_TEXT_BYTES 256
#define EVENT_TEXTS_BYTES 1536
#define EVENT_RECORD_BYTES 512
#define COMMUNITY_ID_BYTES 32
#define EVENT_VLANS_MOST 8
#define EVENT_HOST_NAME_BYTES 255

enum event_type {
    EVENT_MATCH, /* these five come from the datapath */
    EVENT_PACKET,
    EVENT_BUFFER,
    EVENT_ASSERT,
    EVENT_RECORD,
    EVENT_SUPPRESSED,
    EVENT_RELOAD, /* the rest are notices, which have a message */
    EVENT_RELOAD_FAILED,
    EVENT_WORKER_FAULT,
    EVENT_RULE_SET_ASIDE,
    EVENT_BACKEND_CHANGED,
    EVENT_DESTINATION_FAILED,
    EVENT_BUFFERS_RESET,
    EVENT_PORT_LOST,
    EVENT_PORT_RESUMED,
    EVENT_LIST_EMPTY,
    EVENT_FILE_INCOMPLETE,
    EVENT_EVENTS_LOST, /* has a number in place of a message */
    EVENT_TYPE_COUNT,
};

/* The entry of a list that a packet has. Its texts are places in the event's. */
struct event_match {
    const char *list; /* its kind's name */
    uint32_t line;
    uint16_t entry, file, malware, description, confidence;
};

/* What a packet's innermost IP packet lies under. */
struct event_nesting {
    uint32_t vlan_count;
    uint16_t vlans[EVENT_VLANS_MOST]; /* outermost first */
    const char *tunnel;               /* the innermost one's name; if NULL, the rest is unset */
    int64_t tunnel_id;                /* or -1 */
    uint32_t address_size;
    uint8_t addresses[2 * 16]; /* the source, and at once the destination */
    uint32_t protocol;
    bool has_ports;
    uint16_t ports[2];
};

/* Where a packet is on its way to. Which file that means is known only once it is written. */
struct event_filing {
    uint64_t sink;   /* its serial number, or 0 */
    uint64_t packet; /* among those that it has taken, from 1; 0 if that is not known */
    uint64_t raised_ns;
    uint64_t lost; /* by then; any more may include this one */
};

struct event {
    enum event_type type;
    uint32_t port;
    uint32_t link_type;
    uint32_t head_size;
    uint64_t time_ns; /* since 1970 */
    uint64_t generation;
    uint64_t number; /* a packet's wire length, an assert's line, or how many were suppressed */
    char rule[NAME_MAX_BYTES + 1];
    union {
        struct {
            uint8_t head[256]; /* the start of the packet */
            char community_id[COMMUNITY_ID_BYTES];
            int64_t fragment_id; /* for a fragment that has none of those; or -1 */
            struct event_nesting nesting;
            struct event_filing filing;
            uint32_t host_name_size;
            uint8_t host_name[EVENT_HOST_NAME_BYTES]; /* that a list of domains holds */
            uint32_t match_count;
            uint32_t record_size;
            union {
                struct {
                    struct event_match matches[EVENT_MATCHES_MOST];
                    uint16_t texts_size;
                    char texts[EVENT_TEXTS_BYTES];
                };
                uint8_t record[EVENT_RECORD_BYTES];
            };
        };
        char message[512];
    };
};

struct event_ring {
    counter filled CACHE_ALIGNED;
    counter taken CACHE_ALIGNED;
    struct event events[EVENT_RING];
};

/* The datapath has a ring to itself, so it takes no lock and cannot crowd a notice out. */
struct events {
    struct event_ring packets;
    struct event_ring notices;
    pthread_mutex_t notice_lock;
    counter crowded_out; /* notices that found their ring full; under the lock */
    counter unwritten;   /* the consumer's: events that the file did not get */
};

struct events *events_new(void);

/* Any thread. */
static inline uint64_t events_lost(const struct events *events)
{
    return events ? counter_get(&events->crowded_out) + counter_get(&events->unwritten) : 0;
}

/* Producer. Where the next event goes, or NULL if the ring is full. */
static inline struct event *event_reserve(struct event_ring *ring)
{
    uint64_t filled = counter_get(&ring->filled);
    return filled - counter_get(&ring->taken) < EVENT_RING ? &ring->events[filled % EVENT_RING]
                                                           : NULL;
}

static inline void event_commit(struct event_ring *ring)
{
    counter_add(&ring->filled, 1);
}

/* Any thread but the datapath. Logs the message, and queues it too unless `events` is NULL.
 * `rule` may be NULL. */
void events_notify(struct events *events, enum event_type type, uint64_t generation,
                   const char *rule, const char *format, ...) PRINTF_LIKE(5);

/* Consumer. The oldest event, which stays until it is released; or NULL. */
static inline const struct event *event_peek(struct event_ring *ring)
{
    uint64_t taken = counter_get(&ring->taken);
    return taken == counter_get(&ring->filled) ? NULL : &ring->events[taken % EVENT_RING];
}

static inline void event_release(struct event_ring *ring)
{
    counter_add(&ring->taken, 1);
}
