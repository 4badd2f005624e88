/* The options that tcpdump has and gpucap does not. */
#pragma once

#include "programs/options.h"

/* Up to one with no advice. */
extern const struct foreign_option tcpdump_options[];
