/* The worker's fast path: threads that take batches from the exchange and drive the back end. */
#pragma once

#include "worker/backend.h"

/* A back end's error is sent to the daemon, and ends the process. */
int serve_start(const struct engine *engine, bool in_turn, struct exchange *exchange,
                struct bell *daemon_bell, bool spin, struct error *error);

/* Ends the threads. No batch is in flight. */
void serve_stop(void);

/* For a back end's `start`: whether the same thread is sure to start another batch at once. */
bool serve_has_more(void);

/* For a back end's `start`, if the batches are served `in_turn`: waits until every earlier batch's
 * has returned. */
void serve_take_turn(unsigned slot);
