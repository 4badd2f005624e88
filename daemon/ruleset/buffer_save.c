#include "ruleset/buffer_save.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"

#define KEPT_ENDING ".before-fault"
#define PATIENCE_NS (5 * SECOND)
#define SLOW_DISK_BYTES_A_SECOND (10 * MIB)

struct saving {
    struct user_buffer buffer; /* with a `save_path` of its own */
    struct shared content;
    int result;
    struct error error;
};

/* Under a name that is free, since an earlier fault's may hold the only good content. */
static int keep_earlier(const struct user_buffer *buffer, struct error *error)
{
    char *real = realpath(buffer->save_path, NULL);
    const char *path = real ? real : buffer->save_path;
    char *kept = text_format("%s" KEPT_ENDING, path);
    for (unsigned number = 1; access(kept, F_OK) == 0; number++) {
        free(kept);
        kept = text_format("%s" KEPT_ENDING ".%u", path, number);
    }
    int result =
        link(path, kept) ? fail_errno(error, "cannot keep the earlier file as %s", kept) : 0;
    if (result == 0)
        log_warning("the earlier %s is kept as %s", buffer->save_path, kept);
    free(kept);
    free(real);
    return result;
}

static int write_file(const struct user_buffer *buffer, const void *data, struct error *error)
{
    struct stat status;
    bool exists = stat(buffer->save_path, &status) == 0 && S_ISREG(status.st_mode);
    /* The new file gets the old one's mode. */
    if (exists && status.st_mode & buffer->save_umask)
        chmod(buffer->save_path, status.st_mode & ACCESSPERMS & ~buffer->save_umask);
    if (buffer->was_reset)
        log_warning(
            "rule \"%s\": buffer \"%s\" is saved without what its kernel put in it before a fault",
            buffer->rule, buffer->name);
    if (buffer->was_reset && exists && status.st_size && keep_earlier(buffer, error))
        return -1;
    return file_replace(buffer->save_path, data, buffer->size_bytes, error);
}

static void *run(void *argument)
{
    struct saving *saving = argument;
    saving->result = write_file(&saving->buffer, saving->content.data, &saving->error);
    shared_release(&saving->content);
    return NULL;
}

int buffer_save(const struct user_buffer *buffer, struct shared *content, struct error *error)
{
    struct saving *saving = allocate(sizeof *saving);
    struct thread thread = {0};
    saving->buffer = *buffer;
    saving->buffer.save_path = text_copy(buffer->save_path);
    saving->content = *content;
    *content = (struct shared){0};
    if (thread_start(&thread, "save", run, saving, &saving->error))
        saving->result = -1;
    if (!thread_join_within(&thread,
                            PATIENCE_NS + buffer->size_bytes * SECOND / SLOW_DISK_BYTES_A_SECOND))
        return fail(error, "cannot save buffer \"%s\": gave up waiting for the disk under %s",
                    buffer->name, buffer->save_path);
    int result = saving->result;
    if (result) {
        *error = saving->error;
        fail_within(error, "cannot save buffer \"%s\"", buffer->name);
    }
    shared_release(&saving->content);
    free(saving->buffer.save_path);
    free(saving);
    return result;
}
