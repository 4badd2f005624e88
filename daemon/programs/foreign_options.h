/* The options that tcpdump has and gpucap does not, and others that people try. */
#pragma once

#include "programs/options.h"

/* Up to one with no advice. */
extern const struct foreign_option foreign_options[];
