/* Gives up what a worker does not need. It is for a process that has only one thread so far, since
 * capabilities and Landlock belong to a thread. */
#pragma once

#include "base/error.h"

enum confinement {
    CONFINE_COMPILER,         /* reads the user's files and runs `cc`, but has no network */
    CONFINE_DRIVERS_COMPILER, /* likewise, with the Unix sockets that a driver uses */
    CONFINE_ANY_DRIVER,       /* as the next, and has a folder of its own to unpack programs in */
    CONFINE_DRIVER,           /* runs a GPU's driver: reads files, and writes only devices */
    CONFINE_FILTER,           /* runs the user's own code: reads only the system's libraries */
};

int sandbox_enter(enum confinement confinement, const char *folder, struct error *error);
