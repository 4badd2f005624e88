#include "lists/feed/feed.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"

static const struct {
    const char *one;
    const char *several;
} kind_names[ENTRY_ALL_KINDS] = {
    [ENTRY_ADDRESS] = {"an address", "addresses"},
    [ENTRY_ENDPOINT] = {"an address with a port", "addresses with ports"},
    [ENTRY_DOMAIN] = {"a domain", "domains"},
    [ENTRY_EXCEPTION] = {"an exception", "exceptions"},
    [ENTRY_URL] = {"a URL", "URLs"},
    [ENTRY_JA3] = {"a JA3 or MD5 hash", "JA3 hashes"},
    [ENTRY_JA4] = {"a JA4", "JA4 fingerprints"},
    [ENTRY_CERTIFICATE] = {"a SHA-1 hash", "certificates"},
    [ENTRY_FILE_HASH] = {"a file's hash", "file hashes"},
    [ENTRY_OTHER] = {"an indicator of another kind", "of kinds that no packet shows"},
    [ENTRY_COMPLEX] = {NULL, "with further conditions"},
    [ENTRY_RETIRED] = {NULL, "revoked, expired or not for detection"},
};

static const uint32_t limits[LIST_KINDS] = {
    [LIST_ADDRESSES] = MAX_ADDRESSES,   [LIST_DOMAINS] = MAX_DOMAINS,
    [LIST_STRINGS] = MAX_STRINGS,       [LIST_REGEXES] = MAX_REGEXES,
    [LIST_INDICATORS] = MAX_INDICATORS,
};

const char *entry_kind_name(unsigned kind)
{
    return kind_names[kind].one;
}

int feed_count(struct feed *feed, uint32_t number)
{
    if (feed->count++ < limits[feed->list])
        return 0;
    return fail_usage(feed->error, "%s:%u: the list has more than the limit of %u %s",
                      feed->text->path, number, limits[feed->list], list_names[feed->list]);
}

bool feed_wants(const struct feed *feed, unsigned kind)
{
    if (feed->list == LIST_ADDRESSES)
        return kind == ENTRY_ADDRESS || kind == ENTRY_ENDPOINT;
    if (feed->list == LIST_DOMAINS)
        return kind == ENTRY_DOMAIN;
    return kind < ENTRY_KINDS;
}

int feed_refuse(struct feed *feed, uint32_t number, struct span text, const char *complaint)
{
    return text_refuse(feed->text->path, number, text, complaint, feed->error);
}

int feed_add_exactly(struct feed *feed, struct span text, uint32_t number, unsigned kind,
                     const struct context *context)
{
    if (feed_count(feed, number))
        return -1;
    if (kind < ENTRY_KINDS && text.size > LIST_LINE_MAX_BYTES)
        return feed_refuse(feed, number, text, "is longer than the limit of 65536 bytes");
    if (!feed_wants(feed, entry_subject(text, kind))) {
        feed->left_out[kind]++;
        return 0;
    }
    if (span_has(text, FEED_NUL))
        return feed_refuse(feed, number, text, "has a NUL in it, which no indicator does");
    feed->taken += kind != ENTRY_EXCEPTION;
    return lines_add(feed->lines, text, number, kind, context, feed->error);
}

int feed_add(struct feed *feed, struct span text, uint32_t number, unsigned kind,
             const struct context *context)
{
    bool is_loose =
        kind == ENTRY_ANY || kind == ENTRY_DOMAIN || kind == ENTRY_ADDRESS || kind == ENTRY_URL;
    unsigned guess = is_loose && text.size <= LIST_LINE_MAX_BYTES ? entry_guess(text) : kind;
    bool is_other_scheme = guess == ENTRY_OTHER && span_has(text, "://");
    bool is_address = guess == ENTRY_ADDRESS || guess == ENTRY_ENDPOINT;
    if (kind == ENTRY_ANY || (kind == ENTRY_URL ? is_other_scheme : is_address))
        kind = guess;
    if (kind == ENTRY_URL && span_starts(text, "/"))
        kind = ENTRY_OTHER;
    if (kind == ENTRY_DOMAIN)
        text = entry_without_port(text);
    return feed_add_exactly(feed, text, number, kind, context);
}

int feed_add_endpoint(struct feed *feed, struct span address, struct span port, uint32_t number,
                      const struct context *context)
{
    struct span length = address;
    address = span_cut(&length, "/");
    if (length.size && !span_is(length, span_has(address, ":") ? "128" : "32"))
        return feed_add(feed, address, number, ENTRY_COMPLEX, NULL);
    address =
        span_starts(address, "[") && span_has(address, ":") ? span_trim(address, "[]") : address;
    char *text = text_format(span_has(address, ":") ? "[%.*s]:%.*s" : "%.*s:%.*s",
                             (int)address.size, address.at, (int)port.size, port.at);
    int result = feed_add(feed, span_of(text), number, ENTRY_ENDPOINT, context);
    free(text);
    return result;
}

int feed_add_other(struct feed *feed, struct span type, uint32_t number)
{
    type.size = span_fit(type, OTHER_TYPE_BYTES - 1);
    for (int i = 0; i < OTHER_TYPES_MOST && !span_is(type, feed->other_types[i]); i++) {
        if (!*feed->other_types[i]) {
            memcpy(feed->other_types[i], type.at, type.size);
            break;
        }
    }
    return feed_add_exactly(feed, type, number, ENTRY_OTHER, NULL);
}

static void name_other_types(const struct feed *feed, FILE *out)
{
    for (int i = 0; i < OTHER_TYPES_MOST && *feed->other_types[i]; i++)
        fprintf(out, "%s%s", i ? ", " : " (such as ", feed->other_types[i]);
    fputs(*feed->other_types[0] ? ")" : "", out);
}

int feed_conclude(struct feed *feed)
{
    struct bytes summary;
    uint32_t usable = 0;
    FILE *out = must(open_memstream(&summary.data, &summary.size));
    for (unsigned kind = 0; kind < ENTRY_ALL_KINDS; kind++) {
        if (!feed->left_out[kind] || kind == ENTRY_EXCEPTION)
            continue;
        fprintf(out, "%s%u %s", ftell(out) ? ", " : "", feed->left_out[kind],
                kind_names[kind].several);
        if (kind == ENTRY_OTHER)
            name_other_types(feed, out);
        usable += kind < ENTRY_KINDS;
    }
    fclose(out);
    int result = 0;
    char *said = NULL;
    if (usable && !feed->taken)
        result = fail_usage(feed->error, "%s has no %s, but %s; give it as indicators",
                            feed->text->path, list_names[feed->list], summary.data);
    else if (summary.size)
        said = text_format("%s: %u entries are in use, and these are left out: %s%s",
                           feed->text->path, feed->taken, summary.data,
                           usable ? ". As indicators it would match more" : "");
    else if (feed->list == LIST_INDICATORS && feed->taken)
        said = text_format("%s: %u %s in use", feed->text->path, feed->taken,
                           feed->taken == 1 ? "entry is" : "entries are");
    if (said)
        paths_append(&feed->lines->summaries, said);
    free(said);
    free(summary.data);
    /* With nothing beside them, exceptions would hide that the list is empty. */
    uint32_t count = feed->lines->count;
    while (!feed->taken && feed->lines->count &&
           feed->lines->items[feed->lines->count - 1].file == feed->lines->files.count - 1)
        feed->lines->count--;
    if (result == 0 && feed->lines->count < count)
        log_warning("%s has only exceptions, which hold only against its own entries; to leave "
                    "their traffic out, list the names one a line",
                    feed->text->path);
    return result;
}
