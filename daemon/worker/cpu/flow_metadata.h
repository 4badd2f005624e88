#pragma once

#include "worker/backend.h"

/* Writes the flow results of one block, and adds to its marks. `met` is as the match pass left it.
 */
void cpu_describe_flows(const struct load *load, const struct batch *batch, uint32_t block,
                        const struct gpucap_header *header, const uint64_t met[], uint16_t marks[],
                        uint8_t *results);
