/* Settings that options give as NAME=VALUE. These are parsers for the table of settings, and `part`
 * is the rule. */
#pragma once

#include "base/error.h"

/* With no "=", the value is 1. */
int pair_add_define(void *part, const char *what, const char *text, struct error *error);

int pair_add_zeroed_buffer(void *part, const char *what, const char *text, struct error *error);
int pair_add_loaded_buffer(void *part, const char *what, const char *text, struct error *error);

/* The buffer must have been added before. */
int pair_save_buffer(void *part, const char *what, const char *text, struct error *error);

/* For this one, `part` is the settings. */
int pair_add_tunnel_port(void *part, const char *what, const char *text, struct error *error);
