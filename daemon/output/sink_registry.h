/* What outlasts a set of rules: the totals under each name, and the open sinks. Any thread
 * but the datapath, holding the pipeline's lock. */
#pragma once

#include <pthread.h>

#include "capture/write/writer.h"
#include "output/pcap_server.h"
#include "stats/counters.h"

struct account {
    char *name;
    bool is_rule;
    unsigned users;
    struct rule_counters counters;
    struct sink_counts closed; /* of the sinks under this name that are gone */
    struct account *next;
};

/* A sink in use. Once no rule set has it, a capture's is emptied and closed. */
struct sink_entry {
    struct account *account;
    struct sink *sink;
    struct writer *writer; /* a capture has one of these two */
    struct pcap_server *server;
    unsigned users;
    uint64_t failures_told;
    uint64_t moved_ns; /* while it is being emptied: when it last sent, and its count then */
    uint64_t moved_count;
    struct sink_entry *next;
};

struct sink_registry {
    pthread_mutex_t *lock; /* the pipeline's */
    /* It lets go of the lock while it waits for a disk. No sink is removed meanwhile. */
    bool is_waiting;
    const struct paths *inputs; /* files that no capture may touch */
    struct account *accounts;
    struct sink_entry *entries;
    uint64_t captures_opened;
};

/* Each of these raises `users`, which the caller lowers. */
struct account *sink_registry_rule(struct sink_registry *registry, const char *name);
struct account *sink_registry_group(struct sink_registry *registry, const char *name);
struct sink_entry *sink_registry_port(struct sink_registry *registry, const char *name,
                                      struct sink *sink);
/* Keeps an open file if nothing about the capture has changed, and it has not been moved, or
 * failed for any reason but a full disk. */
struct sink_entry *sink_registry_capture(struct sink_registry *registry,
                                         const struct capture_settings *capture,
                                         const struct supply *supply, struct error *error);

/* What sink_registry_capture would do, from the least effect on files to the most. */
enum opening {
    OPENING_FAILS = -1,
    OPENING_KEEPS,
    OPENING_CREATES,
    OPENING_DISPLACES,
    OPENING_COUNT,
};
enum opening sink_registry_probe(struct sink_registry *registry,
                                 const struct capture_settings *capture,
                                 const struct supply *supply, struct error *error);

/* Over all the sinks that have had the account's name. */
struct sink_counts sink_registry_count(const struct sink_registry *registry,
                                       const struct account *account);

/* Ends a sink, counting what it still holds. Logs any trouble, and returns whether there
 * was none. */
bool sink_entry_finish(struct sink_entry *entry);

/* Moves unused captures towards their close, giving up on a pipe that is stuck for
 * `patience_ns`; and if that is 0, on any. */
void sink_registry_tidy(struct sink_registry *registry, uint64_t now_ns, uint64_t patience_ns);

void sink_registry_clear(struct sink_registry *registry);
