/* The files of one of this host's captures. */
#pragma once

#include "programs/client/archive.h"
#include "programs/client/await.h"

/* It first waits for the packets before `to_ns` that a daemon has queued. A plan fails if `output`
 * is among the capture's files. The arguments must outlive it. */
struct archive *local_archive_open(const struct capture_settings *capture,
                                   const struct awaiting *awaiting, uint64_t to_ns,
                                   const char *output);
