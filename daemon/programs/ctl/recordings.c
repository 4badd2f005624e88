/* The commands about captures and their packets. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "capture/index/index.h"
#include "capture/index/rebuild.h"
#include "capture/store/listing.h"
#include "config/file/load.h"
#include "config/moment.h"
#include "programs/client/client.h"
#include "programs/client/extract.h"
#include "programs/client/tail.h"
#include "programs/client/text.h"
#include "programs/ctl/commands.h"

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
    int result = client_expect(invocation->socket, answer, "capture", error);
    json_decref(answer);
    return result;
}

/* Enough of its settings to find its files. The caller clears them on failure too. */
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

int command_extract(const struct invocation *invocation, struct error *error)
{
    struct selection selection = invocation->selection;
    uint64_t now_ns = clock_read(CLOCK_REALTIME);
    uint64_t from_ns = 0;
    uint64_t to_ns = UINT64_MAX;
    if ((invocation->from && parse_moment("--from", invocation->from, now_ns, &from_ns, error)) ||
        (invocation->to && parse_moment("--to", invocation->to, now_ns, &to_ns, error)))
        return -1;
    if (from_ns > to_ns)
        return fail_usage(error, "--from is later than --to");
    if (!selection.output)
        return fail_usage(error, "extract needs -w FILE; - is standard output");
    if (invocation->settings_path && file_is_same(selection.output, invocation->settings_path))
        return fail_usage(error, "will not write %s: it is the settings file", selection.output);
    struct capture_settings capture;
    char *socket = NULL;
    int result = find_capture(invocation, &capture, &socket, error);
    struct awaiting awaiting = {
        invocation->settings_path && !invocation->names_socket ? socket : invocation->socket,
        invocation->timeout_ns, !invocation->names_timeout};
    selection.nanoseconds |= capture.nanoseconds || capture.format == FORMAT_PCAPNG;
    if (result == 0)
        result = extract_run(&capture, &awaiting, &selection, from_ns, to_ns, error);
    free(socket);
    capture_clear(&capture);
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
