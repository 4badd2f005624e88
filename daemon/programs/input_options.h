/* gpucap's options for where its packets come from. */
#pragma once

#include "programs/options.h"

struct input_options {
    struct settings *settings;
    const char *device;
    struct paths files;        /* of -r */
    const char *list_path;     /* of -V */
    struct port_settings port; /* with no name or device */
};

struct option_table input_options(struct input_options *options, struct option_parts parts);

/* Checks them together, and adds the files of -V. */
int input_options_settle(struct input_options *options, struct error *error);

/* Adds the port of -i, or else the first device. */
int input_options_add_port(const struct input_options *options, struct error *error);
