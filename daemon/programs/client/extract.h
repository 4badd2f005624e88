#pragma once

#include "programs/client/await.h"
#include "programs/client/copier.h"

/* Copies the selected packets of a capture's files, from `from_ns` up to but not including `to_ns`,
 * in time order. It first waits for those that a daemon has queued. If that is in vain, or a file
 * cannot be read, it copies the rest and then fails. */
int extract_run(const struct capture_settings *capture, const struct awaiting *awaiting,
                const struct selection *selection, uint64_t from_ns, uint64_t to_ns,
                struct error *error);
