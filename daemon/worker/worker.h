#pragma once

/* Answers the daemon's requests until it goes away, and returns the exit status. */
int worker_run(void);

/* Answers on worker_socket as a worker would, but inside the calling program, and unconfined. */
void *worker_run_inside(void *unused);
