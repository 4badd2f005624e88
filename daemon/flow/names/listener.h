/* Where the readers of protocols send the names that one packet completes. */
#pragma once

#include "flow/names/meter.h"
#include "lists/device/names.h"

struct listener {
    void (*hear)(struct listener *listener, const struct name *name);
    struct meter *meter; /* for all that the readers hold */
    unsigned overflows;  /* times that they gave up on something that was past a limit */
};
