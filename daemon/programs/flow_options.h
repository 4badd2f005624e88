/* The options that keep whole conversations. */
#pragma once

#include "config/settings.h"
#include "programs/options.h"

/* They go to the first rule. */
struct option_table flow_options(struct settings *settings);

/* Refuses a history that no destination would get. */
int flow_options_check(const struct settings *settings, bool has_capture, struct error *error);
