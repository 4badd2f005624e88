/* Connections that begin among made-up frames, and whose server names need reassembly. They are TLS
 * and QUIC in turn, each with a hello of two packets as a browser's has. */
#pragma once

#include "workload.h"

#define CONNECTION_FRAMES 4

/* Replaces a connection's worth of frames in every `period`. One name in 100 is listed. */
void connections_add(const struct workload *workload, struct frame_set *frame_set, size_t period);

/* Gives one of those frames a client of its own for each lap and queue. */
void connections_renew(const struct frame *frame, uint8_t *data, uint64_t lap, unsigned queue);
