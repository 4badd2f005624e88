/* The uploads of sensors in S3. */
#pragma once

#include "programs/client/archive.h"

/* With no `sensors`, it takes all. They must outlive it. Returns NULL on failure. */
struct archive *remote_archive_open(const char *url, const struct paths *sensors,
                                    struct error *error);
