#include "config/file/captures.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "config/bucket.h"
#include "config/pattern.h"
#include "config/settings.h"

static int check_words(const struct key *key, node *item, struct error *error)
{
    node *word;
    for (size_t i = 0; (word = node_child(item, i)); i++)
        if (check_kind(word, "each item", KIND_STRING, NULL, error))
            return fail_within(error, "%s", key->name);
    word = node_child(item, 0);
    return word && *node_text(word)
               ? 0
               : fail_usage(error, "%s is empty; it is like %s", key->name, key->example);
}

static KEY_READER(read_post_rotate)
{
    struct paths *words = &((struct capture_settings *)filling->part)->post_rotate;
    if (check_words(key, item, error))
        return -1;
    for (node *word; (word = node_child(item, words->count));) {
        const char *text = node_text(word);
        char *path = !words->count && strchr(text, '/') ? file_join(filling->folder, text) : NULL;
        paths_append(words, path ? path : text);
        free(path);
    }
    return 0;
}

static KEY_READER(read_upload)
{
    struct capture_settings *capture = filling->part;
    if (bucket_parse(node_text(item), &(struct bucket_place){0}, error))
        return fail_within(error, "%s", key->name);
    capture->upload = text_copy(node_text(item));
    capture->sensor = settings_sensor(filling->settings);
    return 0;
}

static KEY_READER(read_folders)
{
    (void)filling;
    if (node_child(item, MAX_FOLDERS))
        return fail_usage(error, "there can be at most %d folders", MAX_FOLDERS);
    return check_words(key, item, error);
}

/* Only what the user typed as the path is a pattern. */
static char *pattern_in(const char *folder, const char *typed)
{
    char *escaped = pattern_escape(folder);
    char *pattern = file_join(escaped, typed);
    free(escaped);
    return pattern;
}

static int set_address(node *group, struct capture_settings *capture, struct error *error)
{
    capture_set_path(capture, node_text(node_member(group, "path")));
    if (capture_rotates(capture) || capture_expires(capture) || node_member(group, "folders") ||
        capture->post_rotate.count || capture->upload)
        return fail_usage(error, "%s has no files, so it takes no key for them", capture->path);
    return capture_check_address(capture->path, error);
}

static int set_paths(node *group, const struct filling *filling, struct error *error)
{
    struct capture_settings *capture = filling->part;
    const char *typed = node_text(node_member(group, "path"));
    node *folders = node_member(group, "folders");
    bool is_standard = strcmp(typed, "-") == 0;
    if (capture_address(typed))
        return set_address(group, capture, error);
    if (bucket_is_named(typed))
        return fail_usage(error, "the path is a file on this host; give a place in S3 as upload");
    if (is_standard && capture->upload)
        return fail_usage(error, "standard output cannot be uploaded");
    if (is_standard && capture->stripes > 1)
        return fail_usage(error, "standard output cannot have stripes");
    if (is_standard && (capture_rotates(capture) || capture_expires(capture) || folders ||
                        capture->post_rotate.count))
        return fail_usage(error, "standard output cannot be rotated");
    if (folders && *typed == '/')
        return fail_usage(error, "with folders, the path is a name within each of them");
    if (node_child(folders, 1) && !capture_rotates(capture))
        return fail_usage(
            error,
            "folders take turns file by file, so they need rotate_size, rotate_time or stripes");
    for (size_t i = 0; !i || node_child(folders, i); i++) {
        char *folder = folders ? file_join(filling->folder, node_text(node_child(folders, i)))
                               : text_copy(filling->folder);
        char *pattern = is_standard ? text_copy(typed) : pattern_in(folder, typed);
        char *example = pattern_example(pattern, true);
        int result = i && pattern_claims(capture, example)
                         ? fail_usage(error, "folders names %s twice", folder)
                         : 0;
        if (i)
            paths_append(&capture->further_paths, pattern);
        else
            capture_set_path(capture, pattern);
        free(example);
        free(pattern);
        free(folder);
        if (result)
            return -1;
    }
    return 0;
}

/* Each would count the other's files, delete them and extract from them. */
static bool takes_files_of(const struct capture_settings *one, const struct capture_settings *other)
{
    bool takes = false;
    for (size_t i = 0; i < capture_path_count(other) && !takes; i++) {
        char *example = pattern_example(capture_path(other, i), capture_rotates(other));
        takes = (capture_rotates(one) || capture_expires(one)) && pattern_claims(one, example);
        free(example);
    }
    return takes;
}

static int check_path(node *group, const struct filling *filling, struct error *error)
{
    const struct capture_settings *capture = filling->part;
    for (const struct capture_settings *other = filling->settings->captures; other < capture;
         other++) {
        if (strcmp(other->path, capture->path) == 0 || file_is_same(other->path, capture->path))
            return fail_usage(error, "capture \"%s\" writes %s already", other->name,
                              node_text(node_member(group, "path")));
        if (takes_files_of(capture, other) || takes_files_of(other, capture))
            return fail_usage(error, "its files could not be told from those of capture \"%s\"",
                              other->name);
    }
    return 0;
}

/* Returns the key at fault, or NULL. */
static const char *check_limits(const struct capture_settings *capture, struct error *error)
{
    if (capture->comments && capture->format != FORMAT_PCAPNG) {
        fail_usage(error, "comments need a path that ends in .pcapng");
        return "comments";
    }
    if (capture->keep_bytes &&
        capture->keep_bytes / capture_stripes(capture) < capture->rotate_bytes) {
        fail_usage(error, "keep_size is less than rotate_size%s",
                   capture->stripes > 1 ? " times stripes" : "");
        return "keep_size";
    }
    if (capture->keep_files && capture->keep_files < capture->stripes) {
        fail_usage(error, "keep_files is less than stripes");
        return "keep_files";
    }
    if ((capture->keep_bytes || capture->keep_ns) && !capture->rotate_bytes && !capture->rotate_ns)
        log_warning(
            "capture \"%s\" does not rotate, so its open file can outgrow keep_size and keep_time",
            capture->name);
    if (capture->upload && !capture->rotate_bytes && !capture->rotate_ns)
        log_warning(
            "capture \"%s\" does not rotate, so its file is uploaded only once gpucapd closes it",
            capture->name);
    return NULL;
}

int read_capture(node *group, struct filling *filling, const char *name, struct error *error)
{
    static const struct key keys[] = {
        {"name", .kind = KIND_STRING},
        {"path", .kind = KIND_STRING},
        {"folders", KIND_LIST, read_folders, .example = "[\"/mnt/a\", \"/mnt/b\"]"},
        {"post_rotate", KIND_LIST, read_post_rotate, .example = "[\"xz\", \"-2\"]"},
        {"upload", KIND_STRING, read_upload, .example = "\"s3://bucket/prefix\""},
        {0},
    };
    struct capture_settings *capture = filling->part =
        settings_add_capture(filling->settings, name, "", error);
    if (!capture)
        return fail_at(error, group, filling);
    capture->preserving = true;
    if (keys_read(keys, group, filling, error))
        return -1;
    node *path = node_member(group, "path");
    if (!path || !*node_text(path)) {
        fail_usage(error, "it needs a path");
        return fail_at(error, group, filling);
    }
    bool is_only_read = filling->ignores_ports && !filling->settings->input;
    if ((!is_only_read && capture_check_ending(node_text(path), error)) ||
        set_paths(group, filling, error) || check_path(group, filling, error))
        return fail_at(error, path, filling);
    const char *key = check_limits(capture, error);
    return key ? fail_at(error, node_member(group, key), filling) : 0;
}
