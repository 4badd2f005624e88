/* gpucap's command line into settings with one rule. */
#pragma once

#include "config/settings.h"
#include "programs/printer.h"

struct command {
    struct settings *settings;
    const char *stats_path;
    struct printer printer;
    bool counts;
    bool list_devices;
    bool list_link_types;
    bool check;
    int dump_level; /* the number of -d */
};

/* Returns as options_parse does. The caller frees the settings and clears the printer, whatever the
 * result. */
int command_parse(struct command *command, int count, char *arguments[], struct error *error);
