#include "ruleset/buffers.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static struct buffer_content *share(struct buffer_content *content)
{
    if (content)
        content->users++;
    return content;
}

static void release(struct buffer_content *content)
{
    if (!content || --content->users)
        return;
    shared_release(&content->bytes);
    free(content);
}

static int read_initial(struct user_buffer *buffer, const char *path, struct error *error)
{
    struct bytes content;
    if (file_read(path, buffer->size_bytes, &content, error)) {
        error->status = STATUS_USAGE;
        return -1;
    }
    buffer->file = share(allocate(sizeof *buffer->file));
    buffer->given = share(buffer->file);
    int result = shared_create(&buffer->file->bytes, "user buffer", buffer->size_bytes,
                               SHARED_READ_ONLY, error);
    if (result == 0)
        memcpy(buffer->file->bytes.data, content.data, content.size);
    free(content.data);
    return result;
}

/* Now, rather than when there is something to lose. */
static int check_save_path(const struct settings *settings, const char *path, struct error *error)
{
    char *folder = file_folder_of(path);
    struct stat status;
    bool exists = stat(path, &status) == 0;
    errno = EISDIR;
    bool can = (!exists || (!S_ISDIR(status.st_mode) && access(path, W_OK) == 0)) &&
               ((exists && !S_ISREG(status.st_mode)) || access(folder, W_OK | X_OK) == 0);
    int result = can ? settings_protect_inputs(settings, path, error)
                     : fail_errno(error, "cannot write %s", path);
    free(folder);
    if (result == 0 && settings->events && file_is_same(path, settings->events))
        return fail_usage(error, "will not write %s: it is the events file", path);
    for (unsigned i = 0; i < settings->capture_count && result == 0; i++)
        if (file_is_same(path, settings->captures[i].path))
            result = fail_usage(error, "will not write %s: it is a capture", path);
    return result;
}

int buffer_set_load(struct buffer_set *set, const struct settings *settings, struct error *error)
{
    unsigned pass = 0;
    for (const struct rule_settings *rule = settings->rules;
         rule < settings->rules + settings->rule_count; rule++) {
        pass += rule->kernel != NULL;
        for (unsigned number = 0; number < rule->buffer_count; number++) {
            const struct buffer_settings *wanted = &rule->buffers[number];
            set->items = must(reallocarray(set->items, set->count + 1, sizeof *set->items));
            struct user_buffer *buffer = &set->items[set->count++];
            *buffer = (struct user_buffer){.pass = pass,
                                           .number = number,
                                           .size_bytes = wanted->size_bytes,
                                           .save_path = text_copy(wanted->save),
                                           .save_umask = settings->service ? SERVICE_UMASK : 0};
            TEXT_SET(buffer->rule, rule->name);
            TEXT_SET(buffer->name, wanted->name);
            if (shared_check_available("user buffer", buffer->size_bytes, error) ||
                (wanted->file && read_initial(buffer, wanted->file, error)) ||
                (wanted->save && check_save_path(settings, wanted->save, error))) {
                fail_within(error, "buffer \"%s\"", wanted->name);
                return fail_from(error, rule->kernel_origin);
            }
        }
    }
    return 0;
}

void buffer_set_clear(struct buffer_set *set)
{
    for (unsigned i = 0; i < set->count; i++) {
        release(set->items[i].file);
        release(set->items[i].given);
        free(set->items[i].save_path);
    }
    free(set->items);
}

struct user_buffer *buffer_set_find(const struct buffer_set *set, const char *rule,
                                    const char *name, struct error *error)
{
    fail_usage(error, "rule \"%s\" has no buffer \"%s\" (known: %s", rule, name,
               set->count ? "" : "none");
    for (unsigned i = 0; i < set->count; i++) {
        struct user_buffer *buffer = &set->items[i];
        if (strcmp(buffer->rule, rule) == 0 && strcmp(buffer->name, name) == 0)
            return buffer;
        fail_usage(error, "%s%s%s %s", error->text, i ? ", " : "", buffer->rule, buffer->name);
    }
    fail_usage(error, "%s)", error->text);
    return NULL;
}

/* Whoever has changed its file wants what is in that. */
const struct user_buffer *buffer_set_find_forerunner(const struct buffer_set *earlier,
                                                     const struct user_buffer *buffer)
{
    const struct user_buffer *other =
        buffer_set_find(earlier, buffer->rule, buffer->name, &(struct error){0});
    if (!other || other->size_bytes != buffer->size_bytes)
        return NULL;
    return !buffer->file ||
                   (other->file && memcmp(buffer->file->bytes.data, other->file->bytes.data,
                                          buffer->size_bytes) == 0)
               ? other
               : NULL;
}

void buffer_inherit(struct user_buffer *buffer, const struct user_buffer *forerunner)
{
    release(buffer->given);
    buffer->given = share(forerunner->given);
    buffer->was_reset = forerunner->was_reset;
}

void buffer_remember(struct user_buffer *buffer, struct shared *content)
{
    release(buffer->given);
    buffer->given = share(allocate(sizeof *buffer->given));
    buffer->given->bytes = *content;
    buffer->given->is_written = true;
    buffer->was_reset = false;
    *content = (struct shared){0};
}

static int ask(enum request_kind kind, const struct user_buffer *buffer,
               struct worker_process *process, const struct shared *content, struct error *error)
{
    struct request request = {.kind = kind,
                              .pass = buffer->pass,
                              .buffer = buffer->number,
                              .memory_count = content != NULL};
    if (!process->pid)
        return fail(error, "the filter worker is gone");
    return worker_process_ask(process, &request, &content, (struct bytes){0}, NULL, error);
}

int buffer_fetch(const struct user_buffer *buffer, struct worker_process *process,
                 struct shared *content, struct error *error)
{
    *content = (struct shared){0};
    if (shared_create(content, "user buffer", buffer->size_bytes, SHARED_WRITABLE, error))
        return -1;
    return ask(REQUEST_FETCH, buffer, process, content, error);
}

int buffer_store(const struct user_buffer *buffer, struct worker_process *process,
                 const struct shared *content, struct error *error)
{
    return ask(REQUEST_STORE, buffer, process, content->data ? content : NULL, error);
}

int buffer_set_reset(const struct buffer_set *set, struct worker_process *process,
                     struct error *error)
{
    for (const struct user_buffer *buffer = set->items; buffer < set->items + set->count; buffer++)
        if (ask(REQUEST_STORE, buffer, process,
                buffer->given && buffer->given->bytes.data ? &buffer->given->bytes : NULL, error))
            return -1;
    return 0;
}
