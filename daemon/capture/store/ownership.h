/* Which capture wrote a file, as its index's flags tell. A change to the settings may give one
 * capture's path to another, and what was recorded for this host alone must then stay on it. */
#pragma once

#include "capture/store/listing.h"

/* The flags that mark a file as this capture's. */
uint32_t ownership_mark(const struct capture_settings *capture);

/* A file's flags. While a command repacks it, they are in the original's index. */
uint32_t ownership_read(const struct listed *file);

/* Whether a capture of another name wrote it, with no `upload`. */
bool ownership_forbids_upload(const char *capture_name, uint32_t flags);

/* Whether this capture, or the one that wrote it, has yet to upload it. */
bool ownership_awaits_upload(const struct capture_settings *capture, uint32_t flags);
