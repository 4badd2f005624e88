#include "capture/index/rebuild.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "capture/index/extent.h"
#include "capture/index/index.h"
#include "capture/input/savefile.h"

#define NO_SEPARATOR UINT64_MAX

/* Its offsets are after decompression. */
struct survey {
    int fd;
    struct index *index;
    bool is_compressed;
    struct separators separators;
    uint64_t start; /* of the span in hand */
    bool unwritten; /* some span could not be */
    struct draft draft;
};

static int compare_offsets(const void *offset, const void *separator)
{
    uint64_t one = *(const uint64_t *)offset;
    uint64_t other = ((const struct separator *)separator)->unpacked;
    return (one > other) - (one < other);
}

/* The same place in the file, if the file can be cut there. */
static uint64_t separator_at(const struct survey *survey, uint64_t offset)
{
    const struct separators *separators = &survey->separators;
    if (!survey->is_compressed)
        return offset;
    const struct separator *separator = separators->count
                                            ? bsearch(&offset, separators->items, separators->count,
                                                      sizeof *separator, compare_offsets)
                                            : NULL;
    return separator ? separator->packed : NO_SEPARATOR;
}

static void end_span(struct survey *survey, uint64_t end, uint64_t next_start)
{
    index_cover(survey->index, survey->draft.digest.span.first_ns,
                survey->draft.digest.span.last_ns);
    struct digest *sealed = draft_seal(&survey->draft, end - survey->start);
    if (sealed && (sealed->span.start = separator_at(survey, survey->start)) != NO_SEPARATOR &&
        (sealed->span.end = separator_at(survey, end)) != NO_SEPARATOR) {
        sealed->span.fingerprint = index_fingerprint_at(survey->fd, sealed->span.end);
        survey->unwritten |= !index_append(survey->index, sealed);
    } else if (sealed) {
        survey->index->covers_all = false;
    }
    free(sealed);
    survey->start = next_start;
}

static int read_packets(struct survey *survey, struct savefile *savefile,
                        const struct interfaces *interfaces, struct error *error)
{
    struct reading reading;
    uint64_t end = 0;
    int result;
    draft_reset(&survey->draft);
    survey->index->covers_all = true;
    while ((result = savefile_next(savefile, &reading, error)) > 0) {
        if (savefile_structure_end(savefile) > survey->start)
            end_span(survey, end, savefile_structure_end(savefile));
        savefile_normalize(savefile, &reading);
        draft_add(&survey->draft, interfaces->items[reading.interface].link.type, &reading.packet);
        survey->draft.digest.span.families |= reading.lost_before ? SPAN_HAS_LOSSES : 0;
        end = savefile_offset(savefile);
        if (end - survey->start >= SPAN_BYTES && separator_at(survey, end) != NO_SEPARATOR)
            end_span(survey, end, end);
    }
    end_span(survey, end, end);
    return result;
}

static int index_file(struct survey *survey, const char *path, struct error *error)
{
    struct input_file input_file = {.path = path};
    struct vigil vigil = {0};
    struct catalog *catalog = catalog_new();
    struct savefile *savefile = savefile_open(&input_file, catalog, &vigil, error);
    uint32_t flags = index_flags(path);
    int result = -1;
    if (savefile && (survey->index = index_create(path, survey->fd, flags))) {
        const struct stream *stream = savefile_stream(savefile);
        if ((survey->is_compressed = stream->is_compressed))
            survey->separators = extent_list_separators(survey->fd, stream->size_bytes);
        result = read_packets(survey, savefile, catalog->interfaces, error);
    }
    if (savefile && (!survey->index || survey->unwritten ||
                     (result == 0 && !index_complete(survey->index, survey->fd))))
        result = fail_errno(error, "cannot write the index of %s", path);
    savefile_free(savefile);
    catalog_free(catalog);
    return result;
}

int index_rebuild(const char *path, struct error *error)
{
    struct survey survey = {.fd = open(path, O_RDONLY | O_CLOEXEC)};
    if (survey.fd < 0)
        return fail_errno(error, "cannot open %s", path);
    int result = index_file(&survey, path, error);
    index_free(survey.index);
    free(survey.separators.items);
    close(survey.fd);
    return result;
}
