#pragma once

#include "base/common.h"

/* Main thread. Shows a few a second at most, and none unless standard error is a terminal. */
void progress_show(const char *things, uint64_t done, uint64_t total);
