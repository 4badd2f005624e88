/* The installed tcpdump, which prints the packets of the capture that is on standard output. */
#pragma once

#include <stdatomic.h>
#include <stdio.h>
#include <sys/types.h>

#include "base/file.h"
#include "base/thread.h"

struct printer {
    struct paths command; /* empty if no tcpdump is wanted, and then each call does nothing */
    bool is_live;
    bool reads_list; /* see FORMAT_TCPDUMP */
    pid_t pid;
    atomic_bool is_awaited;
    struct thread watcher; /* it sets the next two */
    int status;
    bool was_killed;
    struct thread relay; /* it sets the next */
    bool has_complained;
    int output_fd;    /* the real standard output */
    int packets_fd;   /* tcpdump's end of the capture, which shows whether it is behind */
    FILE *complaints; /* this end of its standard error */
};

/* Looks for tcpdump, and sets the command that runs it with `options`. */
int printer_find(struct printer *printer, const struct paths *options, struct error *error);

/* After place_claim_stdout. A capture that is opened on standard output now gets a pipe. */
int printer_open(struct printer *printer, struct error *error);

/* Once that capture is open, and privileges have been given up. */
int printer_start(struct printer *printer, struct error *error);

/* Once the capture is closed. Waits for the last line, and returns whether all were printed. If
 * not, it has said why. */
bool printer_finish(struct printer *printer);

void printer_clear(struct printer *printer);
