/* A stack for each thread of a block, for kernels whose threads wait for each other. Each judging
 * thread makes its own set when it first needs one. See struct gpucap_call. */
#pragma once

#include <stdint.h>

void fibers_run(void (*play)(uint32_t thread));
uint32_t fibers_pause(void);
