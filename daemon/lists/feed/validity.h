/* The times from which and until which a feed's entry holds. Each is a date, perhaps with a time
 * and its offset from UTC; or seconds or milliseconds since 1970. */
#pragma once

#include "lists/feed/feed.h"

/* Both return 1 or 0, or -1 if the text is no time. An end at the start of 1970 or before means
 * never. */
int feed_has_begun(struct feed *feed, struct span start, uint32_t number);
int feed_has_expired(struct feed *feed, struct span end, uint32_t number);
