/* An expression for a live link. Linux takes off a frame's outer VLAN tag before tcpdump's filter
 * runs, so there `port 53` also matches under a tag, and `vlan` may come anywhere. gpucap's frames
 * keep their tags, so the program has a part of its own for tagged frames. */
#pragma once

#include <pcap/pcap.h>

#include "base/error.h"

/* `has_direction` allows inbound and outbound. The caller frees the program with pcap_freecode. */
int live_expression_compile(const char *text, int dlt, bool has_direction,
                            struct bpf_program *program, struct error *error);
