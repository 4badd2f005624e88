/* The oracle for addresses: a binary search among the list's ranges. */
#pragma once

#include "base/file.h"
#include "frame_set.h"

/* Clears `kept` for each frame that has no listed address at any IP layer; or, without
 * `wants_listed`, for each that has one. gpucap accepts the list. */
int address_search(const struct paths *paths, bool wants_listed, const struct frame_set *frame_set,
                   bool kept[], struct error *error);
