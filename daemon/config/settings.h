/* What a run consists of: ports, captures and rules. A program fills this in, from its options or
 * from a file, and the pipeline does the rest. The settings own their strings. */
#pragma once

#include "config/capture.h"
#include "config/tunnel_ports.h"

#define DEFAULT_CONTROL_PATH "/run/gpucap/control.sock"

#define MAX_PORTS 32
#define MAX_QUEUES 64         /* over all ports */
#define MAX_TRANSMIT_QUEUES 8 /* for a port */
#define MAX_RULES 64
#define MAX_SINKS 30 /* with the groups */
#define MAX_GROUPS 8
#define MAX_DEFINES 64
#define MAX_BUFFERS 8 /* for a rule */
#define MAX_BUFFER_BYTES GIB
#define MAX_RECORDS_BYTES 512 /* for a packet */
#define MAX_EVENT_RATE 1000000
#define MAX_FLUSH_US 1000000
#define MAX_PACKET_BYTES 262144
#define MAX_EXPRESSION_BYTES MIB
#define MIN_QUEUE_BUFFER_BYTES MIB
#define MIN_HISTORY_BUFFER_BYTES MIB
#define MAX_FLOWS 200000000
#define MAX_ADDRESSES 10000000
#define MAX_DOMAINS 10000000
#define MAX_INDICATORS 10000000
#define MAX_STRINGS 2000000
#define MAX_REGEXES 10000

enum backend {
    BACKEND_AUTO,
    BACKEND_CUDA,
    BACKEND_CPU,
    BACKEND_OPENCL,
};
extern const char *const backend_names[];

/* All but the first run filters unoptimised, on one thread, in the program's own process. */
enum debugging {
    DEBUGGING_OFF,
    DEBUGGING_ON,
    DEBUGGING_SANITIZE,
};

enum fault_action {
    FAULT_ACTION_DEFAULT,
    FAULT_ACTION_DROP,
    FAULT_ACTION_KEEP,
};

enum idle {
    IDLE_SLEEP,
    IDLE_POLL,
};

enum list_kind {
    LIST_ADDRESSES,
    LIST_DOMAINS,
    LIST_STRINGS,
    LIST_REGEXES,
    LIST_INDICATORS,
    LIST_KINDS,
};
extern const char *const list_names[];
#define MAX_EXCEPTING_HISTORIES 8 /* rules that have both except and history */
#define MAX_LISTS (LIST_KINDS * MAX_RULES)

/* A worker searches indicators as it does domains, whose search also looks at any addresses. */
static inline enum list_kind list_searched_as(enum list_kind kind)
{
    return kind == LIST_INDICATORS ? LIST_DOMAINS : kind;
}

/* Whether it searches all of a payload. */
static inline bool list_reads_payloads(enum list_kind kind)
{
    return kind == LIST_STRINGS || kind == LIST_REGEXES;
}

/* What gpucapd creates has no more than the mode 0640, or for a folder 0750. */
#define SERVICE_UMASK 0027

#define LEAST_MTU 576
#define MOST_MTU 16000

enum timestamps {
    TIMESTAMPS_HOST,
    TIMESTAMPS_NIC,
};

enum direction {
    DIRECTION_BOTH,
    DIRECTION_IN,
    DIRECTION_OUT,
};

#define DLT_OF_DEVICE (-1)

struct port_settings {
    char *name;
    char *device;
    unsigned queues; /* 0 leaves it to the device */
    unsigned transmit_queues;
    unsigned mtu; /* 0 is the most that the device allows */
    enum timestamps timestamps;
    enum direction direction;
    int dlt;             /* or DLT_OF_DEVICE */
    uint64_t ring_bytes; /* the least that a kernel interface's main ring has */
    bool immediate;
    bool receive;
    bool promiscuous;
    bool strip;
    unsigned core_count; /* 0, or one for each queue */
    uint16_t cores[MAX_QUEUES];
};
extern const struct port_settings port_defaults;

/* Where a rule sends packets. */
struct sink_ref {
    enum sink_kind {
        SINK_CAPTURE,
        SINK_PORT,
        SINK_GROUP,
        SINK_KINDS
    } kind;
    unsigned index; /* among those of its kind */
};

/* Gives each flow to one of its members. */
struct group_settings {
    char *name;
    uint32_t members[SINK_GROUP]; /* a bit for each capture, and for each port */
};

struct define {
    char *name;
    char *value;
};

struct buffer_settings {
    char *name;
    uint64_t size_bytes;
    char *file; /* these two may be NULL */
    char *save;
};

struct rule_settings {
    char *name;
    char *match_origin; /* what a message about the expression starts with; may be NULL */
    char *inner_origin;
    char *list_origins[LIST_KINDS];
    char *kernel_origin;
    uint32_t from; /* a bit for each port; 0 is all of them */
    char *match;
    char *inner;
    struct paths lists[LIST_KINDS];
    uint64_t except;  /* a bit for each rule whose packets it leaves out */
    bool is_excepted; /* another rule has its bit */
    bool nocase;
    bool stream;
    bool flow;
    uint64_t history_ns; /* these two may be 0 */
    uint64_t cutoff_bytes;
    bool cutoff_encrypted;
    char *kernel; /* a path */
    char *function;
    bool readonly;
    bool event;
    enum fault_action on_fault; /* once its kernel has been set aside */
    struct define defines[MAX_DEFINES];
    unsigned define_count;
    struct buffer_settings buffers[MAX_BUFFERS];
    unsigned buffer_count;
    bool parallel;
    unsigned record_bytes; /* 0 if its kernel emits none */
    unsigned max_records;  /* 0 is the default */
    struct sink_ref to[MAX_SINKS];
    unsigned to_count;
    uint32_t reached[SINK_KINDS]; /* a bit for each of those, and for their members */
};

struct settings;

enum flow_key_part {
    FLOW_KEY_VLAN,
    FLOW_KEY_TUNNEL,
};

/* Has one rule leave out what another takes. */
int settings_add_except(struct settings *settings, unsigned rule, unsigned other,
                        struct error *error);

/* A parser for the table of settings. It takes one name, or several between commas. */
int settings_add_flow_key(void *settings, const char *what, const char *text, struct error *error);

struct settings {
    enum backend backend;
    enum debugging debugging;
    enum idle idle;
    char *opencl_device;   /* may be NULL */
    uint64_t buffer_bytes; /* 0 picks a size to suit the input */
    uint64_t flush_us;
    uint64_t filter_timeout_ns;
    struct tunnel_ports tunnel_ports;
    unsigned flow_key;        /* a bit for each enum flow_key_part */
    uint64_t flow_timeout_ns; /* 0 leaves it to the kind of flow */
    uint64_t dedup_ns;        /* 0 keeps copies */
    uint64_t max_flows;
    uint64_t history_buffer_bytes;
    uint64_t duration_ns;  /* 0 is no limit */
    uint64_t packet_limit; /* kept packets; 0 is no limit */
    char *eal;             /* more EAL arguments, between spaces */
    char *user;            /* to become, once the ports are open; may be NULL */
    struct paths inputs;   /* capture files that are read in place of the ports */
    int assumed_dlt;       /* for a check that has no input at all */
    bool reads_in_turn;    /* rather than merging them by time */
    char *input;           /* what messages call those; NULL if there are none */

    /* A service reloads, raises events, and outlives a failed filter or destination. */
    bool service;
    char *path; /* of its settings file, which tells it from another service; or NULL */
    bool watch;
    uint64_t event_rate; /* a second, for each rule */
    char *control;       /* these three may be NULL */
    char *metrics;
    char *sensor; /* or NULL; see settings_sensor */
    char *events;

    struct port_settings ports[MAX_PORTS];
    unsigned port_count;
    struct capture_settings captures[MAX_SINKS];
    unsigned capture_count;
    struct group_settings groups[MAX_GROUPS];
    unsigned group_count;
    struct rule_settings rules[MAX_RULES];
    unsigned rule_count;
};

/* The defaults, with no port, capture or rule. */
struct settings *settings_new(void);
void settings_free(struct settings *settings);

/* Each appends a part with its defaults, or returns NULL when there are too many. */
struct port_settings *settings_add_port(struct settings *settings, const char *name,
                                        const char *device, struct error *error);
struct capture_settings *settings_add_capture(struct settings *settings, const char *name,
                                              const char *path, struct error *error);
struct group_settings *settings_add_group(struct settings *settings, const char *name,
                                          struct error *error);
struct rule_settings *settings_add_rule(struct settings *settings, const char *name,
                                        struct error *error);

/* "-" is standard input. */
void settings_add_input(struct settings *settings, const char *path);

int group_add_member(const struct settings *settings, struct group_settings *group,
                     struct sink_ref member, struct error *error);

/* A group must have all its members by then. */
int rule_add_sink(const struct settings *settings, struct rule_settings *rule,
                  struct sink_ref sink_ref, struct error *error);

/* Refuses a name or a value that would spill out of its own #define line. */
int rule_add_define(struct rule_settings *rule, const char *name, const char *value,
                    struct error *error);
int rule_set_function(struct rule_settings *rule, const char *name, struct error *error);

/* Returns NULL on failure. Once it is filled in, the second gives it its file's size if it has
 * none. */
struct buffer_settings *rule_add_buffer(struct rule_settings *rule, const char *name,
                                        struct error *error);
int buffer_settle_size(struct buffer_settings *buffer, struct error *error);

int rule_check_records(const struct rule_settings *rule, struct error *error);

static inline unsigned rule_max_records(const struct rule_settings *rule)
{
    return !rule->record_bytes ? 0
           : rule->max_records ? rule->max_records
                               : MIN(4, MAX_RECORDS_BYTES / rule->record_bytes);
}

static inline bool rule_listens(const struct rule_settings *rule, unsigned port)
{
    return !rule->from || rule->from >> port & 1;
}

/* The packet buffer's size, for so many receive queues. */
size_t settings_buffer_bytes(const struct settings *settings, unsigned queue_count);

static inline bool rule_has_names(const struct rule_settings *rule)
{
    return rule->lists[LIST_DOMAINS].count || rule->lists[LIST_INDICATORS].count;
}

/* An excepted name leaves out the rest of its flow, so its rule follows that for the others' sake.
 */
static inline bool rule_shadows_flows(const struct rule_settings *rule)
{
    return rule->is_excepted && rule_has_names(rule) && !rule->flow;
}

static inline bool rule_has_flows(const struct rule_settings *rule)
{
    return rule->flow || rule->cutoff_bytes || rule->cutoff_encrypted || rule_shadows_flows(rule);
}

static inline bool rule_splits_strings(const struct rule_settings *rule)
{
    return rule->lists[LIST_STRINGS].count && (rule->stream || rule->flow);
}

/* Whether a match may be found only after the worker has judged the packet. */
static inline bool rule_reassembles(const struct rule_settings *rule)
{
    return rule_splits_strings(rule) || rule_has_names(rule);
}

static inline bool rule_needs_ip(const struct rule_settings *rule)
{
    return rule->inner || rule->lists[LIST_ADDRESSES].count || rule_has_names(rule) ||
           rule_has_flows(rule) || rule->reached[SINK_GROUP];
}

/* Apart from its ports and its kernel. */
static inline bool rule_has_conditions(const struct rule_settings *rule)
{
    bool has = rule->match || rule->inner;
    for (int kind = 0; kind < LIST_KINDS; kind++)
        has |= rule->lists[kind].count != 0;
    return has;
}

static inline bool rule_reads_payloads(const struct rule_settings *rule)
{
    return rule->lists[LIST_STRINGS].count || rule->lists[LIST_REGEXES].count;
}

static inline bool sink_ref_equals(struct sink_ref one, struct sink_ref other)
{
    return one.kind == other.kind && one.index == other.index;
}

static inline const char *settings_sink_name(const struct settings *settings,
                                             struct sink_ref sink_ref)
{
    return sink_ref.kind == SINK_PORT    ? settings->ports[sink_ref.index].name
           : sink_ref.kind == SINK_GROUP ? settings->groups[sink_ref.index].name
                                         : settings->captures[sink_ref.index].name;
}

static inline bool rule_sends_to(const struct rule_settings *rule, struct sink_ref sink_ref)
{
    return rule->reached[sink_ref.kind] >> sink_ref.index & 1;
}

/* Whether any rule sends to the port. */
bool settings_port_transmits(const struct settings *settings, unsigned port);

/* The destinations: the captures, and then the ports that rules send to. Returns their number. */
int settings_list_sinks(const struct settings *settings, struct sink_ref sink_refs[MAX_SINKS],
                        struct error *error);

/* Fails if writing `path` would destroy a file that this run reads, or a saved buffer. A buffer's
 * own `save`, given as that very pointer, may replace its own file. */
int settings_protect_inputs(const struct settings *settings, const char *path, struct error *error);

/* Replaces a string that the settings own with a copy of `text`. */
void settings_set_text(char **field, const char *text);

/* This host's name in events and uploads. The caller frees it. */
char *settings_sensor(const struct settings *settings);
