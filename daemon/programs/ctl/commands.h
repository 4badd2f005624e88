/* gpucapctl's commands. Each prints its result on standard output. */
#pragma once

#include "programs/client/copier.h"

struct invocation {
    const char *socket;
    uint64_t timeout_ns;
    uint64_t interval_ns;
    bool names_socket; /* rather than take the default; likewise the next */
    bool names_timeout;
    bool json;
    bool follow;
    const char *capture; /* these six may be NULL */
    const char *settings_path;
    const char *from;
    const char *to;
    const char *flow;
    const char *inner;
    struct paths community_ids;
    struct paths events; /* files */
    struct paths sensors;
    struct selection selection;
    char *const *words; /* those that follow the command */
};

int command_status(const struct invocation *invocation, struct error *error);
int command_stats(const struct invocation *invocation, struct error *error);
int command_reload(const struct invocation *invocation, struct error *error);
int command_events(const struct invocation *invocation, struct error *error);
int command_top(const struct invocation *invocation, struct error *error);
int command_rotate(const struct invocation *invocation, struct error *error);
int command_tail(const struct invocation *invocation, struct error *error);
int command_follow(const struct invocation *invocation, struct error *error);
int command_extract(const struct invocation *invocation, struct error *error);
int command_buffer(const struct invocation *invocation, struct error *error);
int command_reindex(const struct invocation *invocation, struct error *error);
