/* Hyperscan alone, on every core, over the same payloads. It receives, parses and writes nothing.
 */
#pragma once

#include "oracle.h"

/* The rule has one list. Also checks that it matches the frames that the oracle does. */
int peer_measure(const struct rule_settings *rule, const struct frame_set *frame_set,
                 const struct oracle *oracle, uint64_t duration_ns, double *gbps,
                 struct error *error);
