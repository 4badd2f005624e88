#pragma once

#include "block/flow_metadata.h"
#include "config/flow_name.h"

/* The key that the flow's packets have, in no scope. */
struct flow_key flow_key_named(const struct flow_name *name);
