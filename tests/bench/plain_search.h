/* The oracle for strings: at each place in each payload, every length is looked up in a hash set.
 */
#pragma once

#include "patterns.h"

/* Clears `kept` for each frame whose payload holds none of the strings. It uses every core. */
int plain_search(const struct patterns *strings, const struct frame_set *frame_set, bool kept[],
                 struct error *error);
