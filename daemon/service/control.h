/* The control socket. A client sends one line of JSON and gets lines of JSON back. Nothing here
 * ever waits for a client, and each has a bound on its time and its buffers. Main thread only. */
#pragma once

#include <poll.h>

#include <jansson.h>

#include "base/error.h"

#define CONTROL_CLIENTS 64
#define CONTROL_FDS (1 + CONTROL_CLIENTS)

/* What a client is waiting for, once it has asked. */
enum audience {
    AUDIENCE_NONE, /* it has had its answer, and is disconnected once that is sent */
    AUDIENCE_EVENTS,
    AUDIENCE_THIS_RELOAD,
    AUDIENCE_NEXT_RELOAD, /* it asked after the running one had read the files */
    AUDIENCE_ROTATION,
    AUDIENCE_BUFFER, /* another client's is being moved */
};

struct client;
struct control;

/* `request` is NULL if the line was not JSON. */
typedef enum audience control_handler(void *context, struct client *client, const json_t *request);

/* Replaces a socket that nobody listens on. Returns NULL on failure. */
struct control *control_open(const char *path, control_handler *handle, void *context,
                             struct error *error);

/* This and the following accept NULL, which is having no socket. */
void control_close(struct control *control);

/* Lists what to poll, and returns how many. */
size_t control_fds(const struct control *control, struct pollfd fds[CONTROL_FDS]);

/* Accepts, reads and writes as far as it can without waiting. */
void control_serve(struct control *control);

/* Sends a line to all in an audience, who then join another. `line` may be NULL. */
void control_tell(struct control *control, enum audience audience, const char *line,
                  enum audience then);

/* Has a handler look again at the requests of an audience. */
void control_resume(struct control *control, enum audience audience, control_handler *handle);

void client_send(struct client *client, const char *line);

/* Sends a short first line, and returns a new descriptor for the connection, or -1. */
int client_hand_over(struct client *client, const char *line);
