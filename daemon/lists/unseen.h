/* Every byte of a string or a regex counts, also those that an editor does not show. */
#pragma once

#include "config/settings.h"
#include "lists/lines.h"

/* Names the first few lines that have such bytes, and counts the rest. */
void unseen_warn(const struct lines *lines, enum list_kind kind);
