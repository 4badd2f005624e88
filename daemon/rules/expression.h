/* tcpdump expressions into optimised BPF, by libpcap. */
#pragma once

#include <pcap/pcap.h>

#include "block/link.h"

#define EXPRESSION_TIME_LIMIT_S 20

/* For the packets of an open capture. The caller frees the program with pcap_freecode. */
int expression_compile_for_file(const char *text, pcap_t *file, struct bpf_program *program,
                                struct error *error);

/* Likewise, for packets of a link type, which may have the direction that inbound and outbound ask
 * for. A port's expression is compiled by live_expression.h instead. */
int expression_compile_for_link(const char *text, int dlt, bool has_direction,
                                struct bpf_program *program, struct error *error);

/* Likewise, for several variants of one expression. They share a child process, since every fork
 * costs the receive threads page faults. A variant may reject every packet, unless all do. */
int expression_compile_variants(const char *const texts[], unsigned count, int dlt,
                                bool has_direction, struct bpf_program programs[],
                                struct error *error);

/* Makes a copy of such a program that is for packets of one direction, which the caller frees.
 * Returns whether the program asks for the direction at all. */
bool expression_assume_direction(const struct bpf_program *program, bool is_outgoing,
                                 struct bpf_program *assumed);

/* For a program that libpcap itself will run: makes it reject a packet that would send it round in
 * a circle for ever. */
void expression_bound_loops(struct bpf_program *program);

/* For one that does not compile for this link type, though it does for another of the input's. */
void expression_warn_of_link(const struct link *link, const char *complaint);

/* Reads an expression as tcpdump's -F does: "#" starts a comment. */
int expression_read(const char *path, char **text, struct error *error);
