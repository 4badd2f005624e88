/* The commands about captures and their packets. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/signals.h"
#include "capture/index/index.h"
#include "capture/index/rebuild.h"
#include "capture/store/listing.h"
#include "config/bucket.h"
#include "config/file/load.h"
#include "config/moment.h"
#include "programs/client/alerts.h"
#include "programs/client/client.h"
#include "programs/client/extract.h"
#include "programs/client/local_archive.h"
#include "programs/client/tail.h"
#include "programs/client/text.h"
#include "programs/ctl/commands.h"
#include "programs/remote/remote_archive.h"

/* `socket` may be NULL; it gets a copy of the control socket's path, if there is one. */
static int read_capture(const struct invocation *invocation, struct capture_settings *capture,
                        char **socket, struct error *error)
{
    struct paths none = {0};
    struct paths files = {0};
    struct paths known = {0};
    struct settings *settings = settings_load(
        &(struct loading){invocation->settings_path, &none, .files = &files, .only_captures = true},
        error);
    for (unsigned i = 0; settings && i < settings->capture_count; i++) {
        paths_append(&known, settings->captures[i].name);
        if (strcmp(settings->captures[i].name, invocation->capture) == 0)
            *capture = capture_copy(&settings->captures[i]);
    }
    bool has_files = capture->name && !capture_address(capture->path);
    if (settings && !capture->name)
        capture_fail_unknown(invocation->capture, &known, error);
    else if (settings && !has_files)
        capture_fail_fileless(capture->name, error);
    if (settings && settings->control && socket)
        *socket = text_copy(settings->control);
    if (settings)
        tunnel_ports_use(&settings->tunnel_ports);
    settings_free(settings);
    paths_clear(&known);
    paths_clear(&files);
    return has_files ? 0 : -1;
}

static void append_texts(struct paths *paths, const json_t *list, size_t first)
{
    for (size_t i = first; json_is_string(json_array_get(list, i)); i++)
        paths_append(paths, json_string_value(json_array_get(list, i)));
}

static int ask_for_capture(const struct invocation *invocation, struct capture_settings *capture,
                           struct error *error)
{
    json_t *answer = client_ask(invocation->socket, client_request("capture", invocation->capture),
                                invocation->timeout_ns, error);
    if (!answer)
        return error->status == STATUS_USAGE
                   ? -1
                   : fail(error, "%s; with -c FILE, no daemon is needed", error->text);
    const json_t *json = json_object_get(answer, "capture");
    const json_t *paths = json_object_get(json, "paths");
    const char *path = json_string_value(json_array_get(paths, 0));
    capture->name = text_copy(invocation->capture);
    capture_set_path(capture, path ? path : "");
    append_texts(&capture->further_paths, paths, 1);
    append_texts(&capture->post_rotate, json_object_get(json, "post_rotate"), 0);
    capture->rotate_ns = json_is_true(json_object_get(json, "rotates"));
    capture->nanoseconds = json_is_true(json_object_get(json, "nanoseconds"));
    capture->stripes = (uint32_t)json_integer_value(json_object_get(json, "stripes"));
    const char *ports_text = json_string_value(json_object_get(json, "tunnel_ports"));
    struct tunnel_ports ports;
    if (ports_text && tunnel_ports_parse(ports_text, &ports, error) == 0)
        tunnel_ports_use(&ports);
    int result = client_expect(invocation->socket, answer, "capture", error);
    json_decref(answer);
    return result;
}

/* Enough of its settings to find its files. The caller clears them on failure too. It puts their
 * tunnel ports in force. */
static int find_capture(const struct invocation *invocation, struct capture_settings *capture,
                        char **socket, struct error *error)
{
    *capture = (struct capture_settings){0};
    return invocation->settings_path ? read_capture(invocation, capture, socket, error)
                                     : ask_for_capture(invocation, capture, error);
}

int command_rotate(const struct invocation *invocation, struct error *error)
{
    json_t *answer = client_ask(invocation->socket, client_request("rotate", invocation->capture),
                                invocation->timeout_ns, error);
    struct paths files = {0};
    append_texts(&files, json_object_get(answer, "files"), 0);
    for (size_t i = 0; i < files.count; i++) {
        char *path = text_printable(files.items[i]);
        printf("now writing %s\n", path);
        free(path);
    }
    paths_clear(&files);
    json_decref(answer);
    return answer ? 0 : -1;
}

int command_tail(const struct invocation *invocation, struct error *error)
{
    struct selection selection = invocation->selection;
    selection.output = selection.output ? selection.output : "-";
    selection.is_live = true;
    return tail_run(invocation->socket, invocation->timeout_ns, &selection, error);
}

static int make_search(const struct invocation *invocation, struct search *search,
                       struct error *error)
{
    search->inner = invocation->inner;
    for (size_t i = 0; i < invocation->community_ids.count; i++) {
        struct community_id id;
        if (community_id_parse(invocation->community_ids.items[i], &id, error))
            return -1;
        search_add(search, id);
    }
    for (size_t i = 0; i < invocation->events.count; i++)
        if (alerts_read(invocation->events.items[i], search, error))
            return -1;
    return search_prepare(search, error);
}

static int extract_local(const struct invocation *invocation, struct search *search,
                         struct time_span times, struct error *error)
{
    struct selection selection = invocation->selection;
    struct capture_settings capture;
    char *socket = NULL;
    if (invocation->sensors.count)
        return fail_usage(error, "--sensor is for a place in S3, and not for a capture");
    int result = find_capture(invocation, &capture, &socket, error);
    struct awaiting awaiting = {
        invocation->settings_path && !invocation->names_socket ? socket : invocation->socket,
        invocation->timeout_ns, !invocation->names_timeout};
    selection.nanoseconds |= capture.nanoseconds || capture.format == FORMAT_PCAPNG;
    if (result == 0) {
        signals_catch();
        struct archive *archive =
            local_archive_open(&capture, &awaiting, times.to_ns, selection.output);
        result = extract_run(archive, &selection, search, times, error);
        archive->ops->free(archive);
    }
    free(socket);
    capture_clear(&capture);
    return result;
}

static int extract_remote(const struct invocation *invocation, struct search *search,
                          struct time_span times, struct error *error)
{
    for (size_t i = 0; i < invocation->sensors.count; i++)
        if (sensor_check(invocation->sensors.items[i], error))
            return -1;
    struct archive *archive = remote_archive_open(invocation->capture, &invocation->sensors, error);
    if (!archive)
        return -1;
    signals_catch();
    int result = extract_run(archive, &invocation->selection, search, times, error);
    archive->ops->free(archive);
    return result;
}

int command_extract(const struct invocation *invocation, struct error *error)
{
    const char *output = invocation->selection.output;
    uint64_t now_ns = clock_read(CLOCK_REALTIME);
    struct time_span times = {0, UINT64_MAX};
    if ((invocation->from &&
         parse_moment("--from", invocation->from, now_ns, &times.from_ns, error)) ||
        (invocation->to && parse_moment("--to", invocation->to, now_ns, &times.to_ns, error)))
        return -1;
    if (times.from_ns > times.to_ns)
        return fail_usage(error, "--from is later than --to");
    if (!output)
        return fail_usage(error, "extract needs -w FILE; - is standard output");
    if (invocation->settings_path && file_is_same(output, invocation->settings_path))
        return fail_usage(error, "will not write %s: it is the settings file", output);
    if (strcmp(output, "-") != 0 && paths_have_file(&invocation->events, output))
        return fail_usage(error, "will not write %s: it is the file of events", output);
    struct search search = {0};
    int result = make_search(invocation, &search, error);
    if (result == 0)
        result = (bucket_is_named(invocation->capture) ? extract_remote : extract_local)(
            invocation, &search, times, error);
    search_clear(&search);
    return result;
}

/* One that was never closed is for the daemon's next start to mend. */
static bool is_unfinished(const char *path)
{
    return file_is_locked(path) || index_flags(path) & INDEX_OPEN;
}

int command_reindex(const struct invocation *invocation, struct error *error)
{
    struct capture_settings capture;
    struct listing listing = {0};
    size_t indexed = 0;
    size_t failed = 0;
    int result =
        find_capture(invocation, &capture, NULL, error) || listing_make(&listing, &capture, error)
            ? -1
            : 0;
    for (size_t i = 0; i < listing.count && result == 0; i++) {
        const char *path = listing.files[i].path;
        if (listing.files[i].is_copy)
            continue;
        if (is_unfinished(path))
            log_info("%s has not been closed, and is left as it is", path);
        else if (index_is_locked(path))
            log_info("post_rotate is working on %s, which is left as it is", path);
        else if (index_rebuild(path, error) == 0)
            indexed++;
        else
            failed += error_report(error) != STATUS_OK;
    }
    if (result == 0)
        printf("%zu files indexed\n", indexed);
    listing_clear(&listing);
    capture_clear(&capture);
    return failed ? fail(error, "%zu files could not be indexed", failed) : result;
}
