#include "config/capture.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "config/endpoint.h"

void capture_set_path(struct capture_settings *capture, const char *path)
{
    char *copy = text_copy(path);
    free(capture->path);
    capture->path = copy;
    capture->compressed = fnmatch("*.zst", copy, FNM_CASEFOLD) == 0;
    bool pcapng = fnmatch("*.pcapng?(.zst)", copy, FNM_CASEFOLD | FNM_EXTMATCH) == 0;
    capture->format = pcapng ? FORMAT_PCAPNG : FORMAT_PCAP;
}

int capture_check_ending(const char *path, struct error *error)
{
    if (fnmatch("*.@(gz|xz|lz4|bz2)", path, FNM_CASEFOLD | FNM_EXTMATCH))
        return 0;
    return fail_usage(error,
                      "will not write %s: %s is only read; a name that ends in .zst is compressed",
                      path, strrchr(path, '.'));
}

const char *capture_address(const char *path)
{
    static const char scheme[] = "tcp://";
    return strncasecmp(path, scheme, strlen(scheme)) == 0 ? path + strlen(scheme) : NULL;
}

int capture_check_address(const char *path, struct error *error)
{
    const char *address = capture_address(path);
    if (*address == ':' || endpoint_check(address, error))
        return fail_usage(error,
                          "%s needs an IP address and a port, such as tcp://127.0.0.1:57012 or "
                          "tcp://[::1]:57012; anyone who can reach it can read the packets",
                          path);
    return 0;
}

static struct paths copy_words(const struct paths *words)
{
    struct paths copy = {0};
    for (size_t i = 0; i < words->count; i++)
        paths_append(&copy, words->items[i]);
    return copy;
}

struct capture_settings capture_copy(const struct capture_settings *capture)
{
    struct capture_settings copy = *capture;
    copy.name = text_copy(capture->name);
    copy.path = text_copy(capture->path);
    copy.further_paths = copy_words(&capture->further_paths);
    copy.post_rotate = copy_words(&capture->post_rotate);
    copy.upload = text_copy(capture->upload);
    copy.sensor = text_copy(capture->sensor);
    copy.settings_path = text_copy(capture->settings_path);
    return copy;
}

void capture_clear(struct capture_settings *capture)
{
    free(capture->name);
    free(capture->path);
    free(capture->upload);
    free(capture->sensor);
    free(capture->settings_path);
    paths_clear(&capture->further_paths);
    paths_clear(&capture->post_rotate);
}

static bool same_words(const struct paths *one, const struct paths *other)
{
    bool same = one->count == other->count;
    for (size_t i = 0; same && i < one->count; i++)
        same = strcmp(one->items[i], other->items[i]) == 0;
    return same;
}

bool capture_equals(const struct capture_settings *one, const struct capture_settings *other)
{
#define SAME(field) (one->field == other->field)
    return strcmp(one->name, other->name) == 0 && strcmp(one->path, other->path) == 0 &&
           text_equals(one->upload, other->upload) && text_equals(one->sensor, other->sensor) &&
           same_words(&one->further_paths, &other->further_paths) &&
           same_words(&one->post_rotate, &other->post_rotate) && SAME(format) && SAME(snaplen) &&
           SAME(nanoseconds) && SAME(unbuffered) && SAME(comments) && SAME(strip) &&
           SAME(rotate_bytes) && SAME(rotate_ns) && SAME(keep_bytes) && SAME(keep_files) &&
           SAME(keep_ns) && capture_stripes(one) == capture_stripes(other);
#undef SAME
}

int capture_fail_fileless(const char *name, struct error *error)
{
    return fail_usage(error, "capture \"%s\" serves PCAP-over-IP, and has no files", name);
}

int capture_fail_unknown(const char *name, const struct paths *known, struct error *error)
{
    fail_usage(error, "no capture \"%s\" (known: %s", name, known->count ? "" : "none");
    for (size_t i = 0; i < known->count; i++)
        fail_usage(error, "%s%s%s", error->text, i ? ", " : "", known->items[i]);
    return fail_usage(error, "%s)", error->text);
}
