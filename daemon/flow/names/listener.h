/* Where the readers of protocols send the names and other indicators that one packet completes. */
#pragma once

#include "flow/names/meter.h"
#include "lists/device/names.h"

struct listener {
    void (*hear)(struct listener *listener, const struct name *name);
    /* For any other kind of indicator, by its key in a list. `name` is a URL's host, or NULL. */
    void (*hear_key)(struct listener *listener, const uint8_t *key, uint32_t size,
                     const struct name *name);
    uint32_t kinds;      /* a bit for each ENTRY_ kind that is wanted */
    struct meter *meter; /* for all that the readers hold */
    unsigned overflows;  /* times that they gave up on something that was past a limit */
};
