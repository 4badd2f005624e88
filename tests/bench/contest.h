/* Measures several designs in turn, each in a process of its own, and prints them side by side. */
#pragma once

#include "scenario.h"

/* A list such as "link,cuda,cpu:2", where a number is that one's queues; or "all". */
int contest_check(const char *typed, const char *list, struct error *error);

/* Logs any failure. With "all", one that this host cannot run is only noted. */
enum status contest_run(const struct scenario *scenario);
