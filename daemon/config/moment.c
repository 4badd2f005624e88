#include "config/moment.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "config/units.h"

#define DIGITS_8 "2[01][0-9][0-9][01][0-9][0-3][0-9]"
#define LAST_SECOND ((int64_t)(UINT64_MAX / SECOND) - 1)

/* Returns what follows it. */
static const char *read_fraction(const char *at, uint64_t *fraction_ns)
{
    if ((*at != '.' && *at != ',') || !isdigit((unsigned char)at[1]))
        return at;
    for (uint64_t unit = SECOND / 10; isdigit((unsigned char)*++at); unit /= 10)
        *fraction_ns += unit * (uint64_t)(*at - '0');
    return at;
}

/* Likewise, by the first of the formats that fits; NULL if none does. */
static const char *read_fields(const char *at, const char *const formats[], struct tm *fields)
{
    for (; *formats; formats++) {
        struct tm tried = *fields;
        const char *rest = strptime(at, *formats, &tried);
        if (rest) {
            *fields = tried;
            return rest;
        }
    }
    return NULL;
}

/* Returns what follows the time of day, or NULL. */
static const char *read_clock(const char *at, struct tm *fields, uint64_t *fraction_ns)
{
    static const char *const with_seconds[] = {"%T", "%H%M%S", NULL};
    static const char *const without[] = {"%R", "%H%M", "%H", NULL};
    size_t digits = strspn(at, "0123456789");
    const char *rest =
        at[digits] == ':' || digits == 6 ? read_fields(at, with_seconds, fields) : NULL;
    if (rest)
        return read_fraction(rest, fraction_ns);
    return read_fields(at,
                       at[digits] == ':' ? without
                       : digits == 4     ? without + 1
                                         : without + 2,
                       fields);
}

static bool read_calendar(const char *at, time_t now, int64_t *second, uint64_t *fraction_ns)
{
    static const char *const dates[] = {"%Y-%m-%d", "%Y%m%d", NULL};
    struct tm fields;
    localtime_r(&now, &fields);
    fields.tm_hour = fields.tm_min = fields.tm_sec = 0;
    bool is_today = at[strspn(at, "0123456789")] == ':';
    bool is_stamp = fnmatch(DIGITS_8 "-[0-9][0-9][0-9][0-9][0-9][0-9]", at, 0) == 0;
    if (!is_today && !(at = read_fields(at, dates, &fields)))
        return false;
    bool has_clock =
        is_today || is_stamp || (*at && strchr("Tt ", *at) && isdigit((unsigned char)at[1]));
    if (has_clock ? !(at = read_clock(at + !is_today, &fields, fraction_ns)) : *at == '-')
        return false;
    /* As in the names of gpucapd's files. */
    at = is_stamp ? "Z" : at;
    at += strspn(at, " ");
    struct tm zone = {0};
    bool is_utc = strcasecmp(at, "UTC") == 0 || strcasecmp(at, "Z") == 0;
    const char *rest = *at && !is_utc ? strptime(at, "%z", &zone) : "";
    struct tm day = {.tm_year = fields.tm_year, .tm_mon = fields.tm_mon, .tm_mday = fields.tm_mday};
    timegm(&day);
    if (!rest || *rest || day.tm_mon != fields.tm_mon)
        return false;
    fields.tm_isdst = -1;
    *second = *at ? timegm(&fields) - zone.tm_gmtoff : mktime(&fields);
    return true;
}

static bool read_epoch(const char *text, int64_t *second, uint64_t *fraction_ns)
{
    char *end;
    /* These are far more likely a date or a time of day than a moment in 1970. */
    if (fnmatch("@(" DIGITS_8 "|0[0-9]*([0-9]))", text, FNM_EXTMATCH) == 0)
        return false;
    text += *text == '@';
    *second = strtoll(text, &end, 10);
    return isdigit((unsigned char)*text) && !*read_fraction(end, fraction_ns);
}

int parse_moment(const char *what, const char *text, uint64_t now_ns, uint64_t *moment_ns,
                 struct error *error)
{
    const char *ago = strncmp(text, "now", 3) == 0 ? text + 3 : text;
    uint64_t ago_ns = 0;
    if ((!*ago && *text) || (*ago == '-' && parse_time(what, ago + 1, &ago_ns, error) == 0)) {
        *moment_ns = now_ns - MIN(ago_ns, now_ns);
        return 0;
    }
    int64_t second;
    uint64_t fraction_ns = 0;
    if (!read_epoch(text, &second, &fraction_ns) &&
        (fraction_ns = 0, !read_calendar(text, (time_t)(now_ns / SECOND), &second, &fraction_ns)))
        return fail_usage(error,
                          "%s: \"%s\" is not a time such as 2026-01-31T09:30:00Z, \"2026-01-31 "
                          "09:30\", 09:30, 1769851800 or -15m",
                          what, text);
    if (second > LAST_SECOND)
        return fail_usage(error, "%s: \"%s\" is too far in the future; a number counts seconds",
                          what, text);
    *moment_ns = second < 0 ? 0 : (uint64_t)second * SECOND + fraction_ns;
    return 0;
}

char *moment_text(uint64_t moment_ns)
{
    char text[32];
    struct tm utc;
    strftime(text, sizeof text, "%FT%T", gmtime_r(&(time_t){(time_t)(moment_ns / SECOND)}, &utc));
    return text_format("%s.%03uZ", text, (unsigned)(moment_ns % SECOND / MS));
}
