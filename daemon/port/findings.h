/* Things on this host that would stop or slow a port, each with its remedy. */
#pragma once

#include "base/error.h"

#define FINDINGS_MOST 24

enum effect {
    EFFECT_STOPS,
    EFFECT_SLOWS,
    EFFECT_HARMS, /* packets would be lost or altered */
};

struct findings {
    unsigned count; /* it starts as 0 */
    struct finding {
        enum effect effect;
        char text[512];
    } items[FINDINGS_MOST];
};

void findings_add(struct findings *findings, enum effect effect, const char *format, ...)
    PRINTF_LIKE(3);

/* Warns of each. With `is_check`, it also says what each would do. `subject` may be NULL. */
void findings_log(const struct findings *findings, const char *subject, bool is_check);

/* Fails with those that stop, if there are any. */
int findings_fail(const struct findings *findings, struct error *error);
