/* Rules into a program. */
#pragma once

#include <pcap/pcap.h>

#include "block/packet.h"
#include "rules/program.h"

#define MAX_KERNEL_BYTES (16 * MIB)

#define MAX_PROGRAM_INPUTS 64

/* A source of packets, as far as expressions care. */
struct program_input {
    unsigned link_number; /* a live one's is its port */
    struct link link;
    pcap_t *file; /* NULL for a live port */
    bool has_direction;
    bool is_known; /* any warning about it has been given */
};

/* Reads the kernels' files and compiles the expressions to BPF. The caller frees the program.
 * Returns NULL on failure. */
struct program *program_generate(const struct rule_settings *rules, unsigned rule_count,
                                 const struct program_input *inputs, unsigned input_count,
                                 struct error *error);

/* Likewise, but the rules are those of `base`, and only their expressions are compiled again. */
struct program *program_extend(const struct program *base, const struct rule_settings *rules,
                               unsigned rule_count, const struct program_input *inputs,
                               unsigned input_count, struct error *error);
