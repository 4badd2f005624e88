/* A service's capture path is a pattern for the names of its files:
 *
 *     hits-%H%M.pcap    hits-0930.pcap                   "%" is the time, in UTC
 *                       hits-0930_00000042.pcap          when it rotates
 *     hits.pcap         hits-20260101-093000_00000042.pcap        likewise
 *                       hits.pcap.20260101T093000Z       moved aside for a later one
 *                       hits.pcap.gz                     repacked by a post-rotation command
 *
 * The caller frees every string that these return. */
#pragma once

#include <regex.h>
#include <time.h>

#include "config/capture.h"

#define PATTERN_ASIDE_STAMP "%Y%m%dT%H%M%SZ"

/* The endings that a command may add. It ends with NULL. */
extern const char *const pattern_repackings[];

/* The pattern that gives just this text. */
char *pattern_escape(const char *text);

/* The same pattern, for whoever has another working folder. */
char *pattern_absolute(const char *pattern);

/* How much of the start is the same in every name. */
size_t pattern_fixed_length(const char *pattern);

bool pattern_has_time(const char *pattern);

char *pattern_expand(const char *pattern, time_t time);

/* The name of a file in a rotation. */
char *pattern_expand_numbered(const char *pattern, time_t time, uint64_t sequence);

struct name_facts {
    uint64_t sequence; /* 0 if it has none */
    bool aside;
    bool repacked;
};

/* Recognises the names above, whether or not the capture rotates today. */
struct matcher {
    regex_t regex;
    char *glob;    /* finds these names, and some others */
    char *example; /* a name that it has read, or NULL; and what that had */
    regoff_t sequence_at;
    struct name_facts facts;
};

void matcher_init(struct matcher *matcher, const char *pattern, bool may_be_repacked);
void matcher_clear(struct matcher *matcher);
bool matcher_reads(struct matcher *matcher, const char *path, struct name_facts *facts);

/* A name that the pattern could give, for pattern_claims. The caller frees it. */
char *pattern_example(const char *pattern, bool is_numbered);

/* Whether the capture would take a file of that name for one of its own. */
bool pattern_claims(const struct capture_settings *capture, const char *path);

/* The same for many names. */
struct claims {
    struct matcher *matchers;
    size_t count;
};

void claims_init(struct claims *claims, const struct capture_settings *capture);
void claims_clear(struct claims *claims);
bool claims_have(struct claims *claims, const char *path);
