/* The host and the URL of an HTTP request of any version. A URL is told once it has both parts. */
#pragma once

#include "flow/names/steps.h"

/* Takes "user@host:port/path", of which all but the host may be left out. Returns where the path
 * starts. */
size_t request_take_authority(struct reading *reading, const uint8_t *text, size_t size);

void request_take_target(struct reading *reading, const uint8_t *text, size_t size);

void request_end(struct reading *reading);
