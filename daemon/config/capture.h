/* The settings of one capture. It owns its strings. */
#pragma once

#include "base/file.h"

#define MAX_FOLDERS 64
#define MAX_STRIPES 64

enum capture_format {
    FORMAT_PCAP,
    FORMAT_PCAPNG,
    /* For `tcpdump -V -` to print: pcapng, in a new file wherever the link type changes. With
     * `nanoseconds` it is one file, since tcpdump misprints the times in a list's later ones. */
    FORMAT_TCPDUMP,
    FORMAT_TEXT, /* one line a packet */
};

struct capture_settings {
    char *name;
    char *path;                 /* "-" is standard output */
    struct paths further_paths; /* the same in other folders, which take their turns */
    struct paths post_rotate;   /* a program and its arguments */
    char *upload;               /* a place in S3, or NULL */
    char *sensor;               /* with that */
    char *settings_path;        /* absolute; NULL for a command line, which has no upload */
    enum capture_format format;
    uint32_t snaplen; /* 0 keeps whole packets */
    uint32_t stripes; /* files that are written at once; 0 is the same as 1 */
    bool compressed;
    bool nanoseconds;
    bool unbuffered;
    bool comments;
    bool strip;
    /* A service's: files are named as pattern.h says, indexed, and never overwritten. Otherwise
     * they are named and overwritten as by tcpdump. */
    bool preserving;

    /* For each of these, 0 is no limit. */
    uint64_t rotate_bytes;
    uint64_t rotate_ns;
    uint64_t keep_bytes;
    uint64_t keep_files;
    uint64_t keep_ns;
    uint64_t file_limit; /* tcpdump's -W */
};

/* Also sets the format and the compression that the path's ending asks for. */
void capture_set_path(struct capture_settings *capture, const char *path);

/* Fails if the ending promises a compression that gpucap does not write. */
int capture_check_ending(const char *path, struct error *error);

struct capture_settings capture_copy(const struct capture_settings *capture);
void capture_clear(struct capture_settings *capture);
bool capture_equals(const struct capture_settings *one, const struct capture_settings *other);

/* For a name that is not among the known ones, and for one that has an address. Both return -1. */
int capture_fail_fileless(const char *name, struct error *error);
int capture_fail_unknown(const char *name, const struct paths *known, struct error *error);

/* The address in a path such as "tcp://127.0.0.1:57012", or NULL for any other. */
const char *capture_address(const char *path);

int capture_check_address(const char *path, struct error *error);

static inline uint32_t capture_snaplen(const struct capture_settings *capture, uint32_t given)
{
    /* A frame that is joined from fragments is longer than any of them. */
    given = capture->strip ? MAX(given, UINT16_MAX) : given;
    return capture->snaplen ? MIN(capture->snaplen, given) : given;
}

/* Whether what comes of it is lines of text. */
static inline bool capture_prints(const struct capture_settings *capture)
{
    return capture->format == FORMAT_TEXT || capture->format == FORMAT_TCPDUMP;
}

/* What messages call the path "-". */
static inline const char *capture_stdout_name(const struct capture_settings *capture)
{
    return capture->format == FORMAT_TCPDUMP ? "the pipe to tcpdump" : "standard output";
}

static inline unsigned capture_stripes(const struct capture_settings *capture)
{
    return MAX(capture->stripes, 1);
}

/* Whether it may have many files, each with a name of its own. */
static inline bool capture_rotates(const struct capture_settings *capture)
{
    return capture->rotate_bytes || capture->rotate_ns || capture->stripes > 1;
}

static inline bool capture_expires(const struct capture_settings *capture)
{
    return capture->keep_bytes || capture->keep_files || capture->keep_ns;
}

static inline size_t capture_path_count(const struct capture_settings *capture)
{
    return 1 + capture->further_paths.count;
}

static inline const char *capture_path(const struct capture_settings *capture, size_t number)
{
    return number ? capture->further_paths.items[number - 1] : capture->path;
}
