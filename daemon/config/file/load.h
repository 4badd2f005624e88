/* gpucapd's settings file. */
#pragma once

#include "base/file.h"
#include "config/settings.h"

#define DEFAULT_SETTINGS_PATH "/etc/gpucap/gpucap.conf"

struct loading {
    const char *path;
    const struct paths *inputs;     /* captures that stand in for the ports; may be empty */
    const struct settings *running; /* at a reload: what may not change is checked against it */
    struct paths *files;            /* gets the settings' files and the kernels, on failure too */
    bool only_captures;             /* nothing is going to run */
};

/* Returns NULL on failure. */
struct settings *settings_load(const struct loading *loading, struct error *error);
