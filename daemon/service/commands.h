/* Shared by the files that hold the control socket's commands. Main thread only. */
#pragma once

#include "service/service.h"

/* A command returns the client's audience, or -1. */
#define COMMAND(name)                                                                              \
    int name(struct service *service, __attribute__((unused)) struct client *client,               \
             __attribute__((unused)) const json_t *request,                                        \
             __attribute__((unused)) struct error *error)

/* Sends the line, and frees it. */
enum audience command_answer(struct client *client, char *line);

COMMAND(on_rotate);
COMMAND(on_capture);
COMMAND(on_tail);
