/* What a regex that is anchored allows at the ends of a payload. */
#pragma once

#include "lists/regex/nfa.h"

struct end {
    bool is_anchored;
    uint32_t size;                        /* it allows any byte further in */
    struct byte_class classes[END_BYTES]; /* from that end inwards */
};

struct ends {
    struct end head;
    struct end tail; /* which a last newline may follow */
};

struct ends ends_of(const struct nfa *nfa);

/* Roughly, the chance that a payload has such ends. */
double ends_chance(const struct ends *ends);
