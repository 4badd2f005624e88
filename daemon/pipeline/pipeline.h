/* The whole path of a packet, built from settings and run by the main thread:
 *
 *     pipeline_open, pipeline_start, pipeline_watch until it returns false, pipeline_finish
 */
#pragma once

#include "base/file.h"
#include "config/flow_name.h"
#include "stats/stats.h"
#include "supervisor/requests.h"

struct events;
struct packet_filter;
struct pipeline;

/* Opens the sources, compiles the rules, starts the worker and starts the ports. Only if all that
 * works does it create the capture files. The settings must outlive the pipeline. `includes` may be
 * NULL; it gets the files that kernels include. Returns NULL on failure. */
struct pipeline *pipeline_open(const struct settings *settings, struct paths *includes,
                               struct error *error);
void pipeline_free(struct pipeline *pipeline);

/* Compiles the rules for the back end, and touches no port and no output. */
int pipeline_check(const struct settings *settings, struct error *error);

/* Logs the back end, how far the history can reach, and the sources. */
void pipeline_announce(struct pipeline *pipeline);

/* Starts the threads. */
int pipeline_start(struct pipeline *pipeline, struct error *error);

/* Waits a twentieth of a second at most, and acts on signals, limits, failures and link changes.
 * Returns false once every packet has been dealt with. */
bool pipeline_watch(struct pipeline *pipeline);

/* pipeline_watch in two halves, for a program that has more to wait for: wait until the descriptor
 * is readable or the pause has passed, and then look. */
int pipeline_pause_ms(const struct pipeline *pipeline);
int pipeline_fd(const struct pipeline *pipeline);
bool pipeline_look(struct pipeline *pipeline);

/* Whether every receive thread and the datapath have advanced since this last returned true, and
 * a worker is judging or has only lately failed. */
bool pipeline_has_advanced(struct pipeline *pipeline);

/* Any thread, one at a time, between pipeline_start and pipeline_finish. Compiles and tries the
 * rules and captures in `settings`, whose ports are as before, and returns once they are live. On
 * failure the old ones go on. */
int pipeline_reload(struct pipeline *pipeline, const struct settings *settings,
                    struct paths *includes, struct error *error);

/* Before the first reload. Each calls `check` when it has read all its files and changed nothing
 * yet, and fails if that does. */
void pipeline_set_reload_check(struct pipeline *pipeline, reload_check *check, void *context);

/* Main thread. Not every attempt counts: one may only have met a file that was being written. */
void pipeline_count_reload(struct pipeline *pipeline, bool has_succeeded);

/* Reasons to be degraded that only the caller knows of. */
enum problem {
    PROBLEM_RELOAD,
    PROBLEM_WRITER,
    PROBLEM_EVENTS,
    PROBLEM_COUNT,
};

/* Any thread. NULL ends the problem. The second also logs it, and makes it an event. */
void pipeline_set_problem(struct pipeline *pipeline, enum problem problem, const char *text);
void pipeline_raise_problem(struct pipeline *pipeline, enum problem problem, enum event_type type,
                            const char *format, ...) PRINTF_LIKE(4);

/* An event for each of the live rules that has an empty list. */
void pipeline_tell_of_empty_lists(struct pipeline *pipeline);

/* A copy of a live capture's settings, which the caller clears. */
int pipeline_find_capture(struct pipeline *pipeline, const char *name,
                          struct capture_settings *capture, struct error *error);

/* Asks that capture, or with NULL every one, for a new file. The second returns 0 until the old
 * ones are closed, and then 1 with the new ones' paths. Neither waits. */
int pipeline_rotate(struct pipeline *pipeline, const char *name, struct error *error);
int pipeline_await_rotation(struct pipeline *pipeline, const char *name, struct paths *opened,
                            struct error *error);

/* The capture that an event's packet goes to, and its file, as for writer_find_file. The caller
 * frees both, and either may be NULL. */
bool pipeline_find_file(struct pipeline *pipeline, struct event_filing filing, char **capture,
                        char **path);

/* Once the first has passed, the second takes over a descriptor, and sends it the kept packets as
 * pcapng until its reader leaves. It is spared most of those that fail the filter, which may be
 * NULL. */
int pipeline_check_tail_client(struct pipeline *pipeline, struct error *error);
int pipeline_tail_client(struct pipeline *pipeline, int fd, const struct packet_filter *filter,
                         struct error *error);

/* Has the rule follow that flow, with its history. With no flow, it only checks that the rule can.
 * Returns 1 if too many flows are waiting for that. */
int pipeline_follow(struct pipeline *pipeline, const char *rule, const struct flow_name *flow,
                    struct error *error);

/* The first fills in a user buffer's size. The second is for any thread but the main one, and
 * returns when the move has been made, between two blocks. */
int pipeline_measure_buffer(struct pipeline *pipeline, struct buffer_move *order,
                            struct error *error);
int pipeline_move_buffer(struct pipeline *pipeline, struct buffer_move *order, struct error *error);

/* Ends receiving; what has been received still goes through. */
void pipeline_stop(struct pipeline *pipeline);

/* Closes the sinks, logs whatever went wrong in the run, and returns the exit status. */
enum status pipeline_finish(struct pipeline *pipeline);

/* Any thread. */
void pipeline_stats(struct pipeline *pipeline, struct stats *stats);

/* NULL unless it is a service or has an events file. */
struct events *pipeline_events(const struct pipeline *pipeline);

/* The part of the input file read so far, from 0 to 1; negative if there is no such thing. */
double pipeline_progress(const struct pipeline *pipeline);
