/* gpucap's options for its capture file, which mean what they do in tcpdump. */
#pragma once

#include "programs/options.h"

struct output_options {
    const char *path;
    const char *command;
    struct capture_settings capture; /* with no name or path yet */
    bool pcapng;
};

struct option_table output_options(struct output_options *options, struct option_parts parts);
struct option_table timing_options(struct output_options *options);
struct option_table rotation_options(struct output_options *options);

int output_options_check(const struct output_options *options, struct error *error);

/* Adds the capture. With no path, it prints lines. */
int output_options_apply(const struct output_options *options, struct settings *settings,
                         struct error *error);
