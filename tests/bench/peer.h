/* Hyperscan alone, on every core, over the same payloads. It receives, parses and writes nothing.
 */
#pragma once

#include <hs.h>

#include "oracle.h"

/* Returns NULL on failure. */
hs_database_t *peer_compile(const struct workload *workload, struct error *error);

/* It stops at the first match, with HS_SCAN_TERMINATED. */
hs_error_t peer_scan(const hs_database_t *database, hs_scratch_t *scratch, const uint8_t *text,
                     size_t size);

/* Also checks that it matches the frames that the oracle does. */
int peer_measure(const struct workload *workload, const struct frame_set *frame_set,
                 const struct oracle *oracle, uint64_t duration_ns, double *gbps,
                 struct error *error);
