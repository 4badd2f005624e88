/* Giving up root, in steps, since ports must start after the workers have. Main thread only. */
#pragma once

#include "base/error.h"

/* The whole process becomes that user, and this thread keeps root's capabilities in reserve. */
int user_become(const char *name, struct error *error);

/* Whether this thread has a capability, such as CAP_IPC_LOCK. */
bool user_is_capable(unsigned capability);

/* Puts that reserve to use. */
int user_regain_capabilities(struct error *error);

/* Ends it for good. */
int user_forfeit_capabilities(struct error *error);
