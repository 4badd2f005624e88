/* The daemon around a pipeline: its control socket, reloads, events, metrics and systemd. */
#pragma once

#include "service/buffer_request.h"
#include "service/event_log.h"
#include "service/reloader.h"
#include "service/systemd.h"

struct service {
    const char *path;
    struct settings *settings; /* as they were at the start */
    struct pipeline *pipeline;
    struct control *control;
    struct metrics *metrics;
    struct buffer_request buffer_request;
    struct event_log event_log;
    struct reloader reloader;
    struct systemd systemd;
    bool is_stuck; /* the reloader, at the end */
    bool reload_wanted;
    char *reload_error; /* NULL unless the last one failed */
    uint64_t started_ns;
    uint64_t reported_ns;
};

/* Reads the settings, and has any `inputs` stand in for the ports. Unless it is only for a
 * check, it waits a little for files that are being written. On failure too, the caller calls
 * service_close. */
int service_load(struct service *service, const char *path, const struct paths *inputs,
                 bool is_check, struct error *error);

/* Packets flow from here on. */
int service_start(struct service *service, struct error *error);

/* Returns the exit status, once the input has ended or a stop has been carried out. */
enum status service_run(struct service *service);

/* Frees nothing that a stuck thread may still use. */
void service_close(struct service *service);

/* For control.c to call. */
control_handler service_answer;
control_handler service_finish_rotation;

/* The answer to a request that failed. The caller frees it. */
char *service_refusal(const struct error *error);
