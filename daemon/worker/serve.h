/* The worker's fast path: threads that take batches from the worker ring and drive the back end. */
#pragma once

#include "worker/backend.h"

/* A back end's error is sent to the daemon, and ends the process. */
int serve_start(const struct engine *engine, bool in_turn, struct worker_ring *worker_ring,
                struct doorbell *daemon_doorbell, bool spin, struct error *error);

/* Ends the threads. No batch is in flight. */
void serve_stop(void);

/* For a back end's `start`: whether the same thread is sure to start another batch at once. */
bool serve_has_more(void);

/* For a back end's `start`, if the batches are served `in_turn`: waits until every earlier batch's
 * has returned. */
void serve_take_turn(unsigned slot);

/* The daemon orders the worker's threads: it reuses a batch's results, or moves a buffer, only once
 * the batches before are done. ThreadSanitizer sees one process, so these tell it of that order. */
void serve_hand_to_daemon(void);
void serve_take_from_daemon(void);
