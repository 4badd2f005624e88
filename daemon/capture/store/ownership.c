#include "capture/store/ownership.h"

#include <stdlib.h>
#include <string.h>

#include "capture/index/index.h"

static uint64_t hash_of(const char *text)
{
    return index_fingerprint((const uint8_t *)text, strlen(text));
}

static uint32_t writer_of(uint64_t hash)
{
    return hash & INDEX_WRITER ? (uint32_t)hash & INDEX_WRITER : INDEX_WRITER;
}

/* A local one goes by its name alone, so that `upload` may come with a new settings file. */
static uint32_t local_mark(const char *capture_name)
{
    return INDEX_LOCAL | writer_of(hash_of(capture_name));
}

uint32_t ownership_mark(const struct capture_settings *capture)
{
    return capture->upload ? writer_of(hash_of(capture->name) ^ hash_of(capture->settings_path))
                           : local_mark(capture->name);
}

uint32_t ownership_read(const struct listed *file)
{
    uint32_t flags = index_flags(file->path);
    if (flags || !file->is_repacked)
        return flags;
    char *original = listing_original(file);
    flags = index_flags(original) & INDEX_OWNER;
    free(original);
    /* The command may have ended meanwhile. */
    return flags ? flags : index_flags(file->path);
}

bool ownership_forbids_upload(const char *capture_name, uint32_t flags)
{
    return flags & INDEX_LOCAL && (flags & INDEX_OWNER) != local_mark(capture_name);
}

bool ownership_awaits_upload(const struct capture_settings *capture, uint32_t flags)
{
    if (flags & INDEX_UPLOADED)
        return false;
    return capture->upload ? !ownership_forbids_upload(capture->name, flags)
                           : flags & INDEX_WRITER && !(flags & INDEX_LOCAL);
}
