/* An address to listen on: "127.0.0.1:9464", "[::1]:9464", "localhost:9464", or ":9464" for every
 * address. No name is looked up, so a start never waits for DNS. */
#pragma once

#include "base/error.h"

/* It checks the form only, and its failure is bad usage. */
int endpoint_check(const char *address, struct error *error);

/* Returns a socket that does not block, or -1. `purpose` follows "cannot serve". With `is_exact`,
 * "[::]" stands for no IPv4 address. */
int endpoint_listen(const char *address, bool is_exact, const char *purpose, struct error *error);
