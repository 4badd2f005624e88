/* The ports or the files of a run, which stay the same from its start to its end. */
#pragma once

#include "capture/input/reader.h"
#include "port/port.h"
#include "rules/generate.h"

struct input {
    const char *name;
    unsigned port;
    struct source *source;
};

struct inputs {
    struct reader *reader;
    struct port *ports[MAX_PORTS]; /* also those that only transmit */
    struct input list[MAX_PORTS];
    unsigned count;
    unsigned queue_count;
    struct source expected[MAX_PORTS]; /* in the ports' stead, after inputs_expect */
    struct interfaces *interfaces;     /* the files', or one for each in the list */
};

/* On failure too, the caller calls inputs_close. */
int inputs_open(struct inputs *inputs, const struct settings *settings, struct error *error);

/* Like inputs_open, but it opens no port, and describes what the ports would be. */
int inputs_expect(struct inputs *inputs, const struct settings *settings, struct error *error);

int inputs_start(struct inputs *inputs, struct error *error);
void inputs_close(struct inputs *inputs);

/* What expressions must be compiled for. Returns how many. */
unsigned inputs_list_links(const struct inputs *inputs,
                           struct program_input links[MAX_PROGRAM_INPUTS]);
