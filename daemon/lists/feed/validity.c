#include "lists/feed/validity.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define DIGITS "0123456789"
#define SECONDS_DIGITS_LEAST 9
#define SECONDS_DIGITS_MOST 10
#define MILLISECONDS_DIGITS 13
#define END_OF_YEAR_9999 "2534023"

static bool parse_date(const char *text, time_t *seconds)
{
    static const char *const formats[] = {"%FT%T", "%F %T", "%FT%R", "%F %R", "%FT%H", "%F"};
    struct tm parts;
    const char *rest = NULL;
    for (size_t i = 0; i < COUNT_OF(formats) && !rest && strspn(text, DIGITS) == strlen("2026");
         i++) {
        parts = (struct tm){0};
        rest = strptime(text, formats[i], &parts);
    }
    if (!rest)
        return false;
    rest += is_one_of(*rest, ".,") ? 1 + strspn(rest + 1, DIGITS) : 0;
    rest += strspn(rest, " ");
    if (span_starts(span_of(rest), "UTC") || span_starts(span_of(rest), "GMT"))
        rest += strlen("UTC");
    struct tm zone = {0};
    if (*rest && !strptime(rest, "%z", &zone))
        return false;
    *seconds = timegm(&parts) - zone.tm_gmtoff;
    return true;
}

static int parse_time(struct feed *feed, struct span text, uint32_t number, time_t *seconds)
{
    char copy[64] = {0};
    for (size_t i = 0; i < MIN(text.size, sizeof copy - 1); i++)
        copy[i] = (char)toupper((unsigned char)text.at[i]);
    size_t digits = strspn(copy, DIGITS);
    *seconds = strtoll(copy, NULL, 10) / (digits >= MILLISECONDS_DIGITS ? 1000 : 1);
    /* Other numbers may be dates with no separators, but for those that are written for never. */
    bool is_epoch = (digits >= SECONDS_DIGITS_LEAST && digits <= SECONDS_DIGITS_MOST) ||
                    digits == MILLISECONDS_DIGITS ||
                    (digits > SECONDS_DIGITS_MOST &&
                     (strspn(copy, "9") == digits || span_starts(text, END_OF_YEAR_9999)));
    /* A database's date for none is all zeros. */
    if (is_epoch || span_starts(text, "0000-00-00") || parse_date(copy, seconds))
        return 0;
    return feed_refuse(feed, number, text, "is not a time, such as 2026-01-31T12:00:00Z");
}

int feed_has_begun(struct feed *feed, struct span start, uint32_t number)
{
    time_t seconds;
    return parse_time(feed, start, number, &seconds) ? -1 : seconds <= time(NULL);
}

int feed_has_expired(struct feed *feed, struct span end, uint32_t number)
{
    time_t seconds;
    return parse_time(feed, end, number, &seconds) ? -1 : seconds > 0 && seconds <= time(NULL);
}
