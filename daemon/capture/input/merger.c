#include "capture/input/merger.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/heap.h"
#include "capture/input/lookahead.h"
#include "config/settings.h"

/* Any further files are closed after a look at their first packet. */
#define KEPT_OPEN 8

struct part {
    const struct input_file *input_file;
    struct savefile *savefile; /* NULL while it is closed */
    struct lookahead lookahead;
    bool has_reading;
    bool has_key; /* if not, its key in the heap is only a lower bound */
    struct reading reading;
};

struct merger {
    struct catalog *catalog;
    struct vigil *vigil;
    struct heap parts;
    uint64_t added;
    uint32_t snaplen;
    uint64_t size_bytes;
    bool has_pipe;
    bool in_turn; /* every key is 0, so the order of adding decides */
};

struct merger *merger_new(struct catalog *catalog, struct vigil *vigil)
{
    struct merger *merger = allocate(sizeof *merger);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    merger->catalog = catalog;
    merger->vigil = vigil;
    return merger;
}

void merger_take_in_turn(struct merger *merger)
{
    merger->in_turn = true;
}

static void let_go(const struct input_file *input_file)
{
    if (input_file->fd > 0)
        close(input_file->fd);
}

static void close_part(struct part *part)
{
    lookahead_clear(&part->lookahead);
    savefile_free(part->savefile);
    *part = (struct part){.input_file = part->input_file};
}

static void drop_first(struct merger *merger)
{
    struct part *part = heap_pop(&merger->parts);
    close_part(part);
    let_go(part->input_file);
    free(part);
}

void merger_free(struct merger *merger)
{
    if (!merger)
        return;
    while (merger->parts.count)
        drop_first(merger);
    free(merger->parts.entries);
    free(merger);
}

int merger_add(struct merger *merger, const struct input_file *input_file, struct error *error)
{
    /* A look would cost a request, and its index has told when its turn comes. */
    if (input_file->remote && !input_file->remote->is_sample &&
        interfaces_count(merger->catalog->interfaces)) {
        struct part *part = allocate(sizeof *part);
        part->input_file = input_file;
        merger->snaplen = MAX_PACKET_BYTES;
        heap_push(&merger->parts,
                  (struct heap_entry){input_file->remote->first_ns, merger->added++, part});
        return 0;
    }
    uint64_t read_before = counter_get(&merger->vigil->bytes_read);
    struct savefile *savefile = savefile_open(input_file, merger->catalog, merger->vigil, error);
    if (!savefile) {
        let_go(input_file);
        return -1;
    }
    const struct stream *stream = savefile_stream(savefile);
    struct part *part = allocate(sizeof *part);
    *part = (struct part){.input_file = input_file, .savefile = savefile};
    merger->snaplen = MAX(merger->snaplen, savefile_snaplen(savefile));
    merger->size_bytes += stream->size_bytes;
    merger->has_pipe |= !stream->is_regular;

    /* A pipe's first packet may be long in coming, and standard input cannot be read twice. */
    uint64_t key = 0;
    if (stream->is_regular && strcmp(input_file->path, "-") != 0) {
        /* Any damage is met again in its turn. */
        part->has_reading = savefile_next(savefile, &part->reading, error) > 0;
        /* The first file may be the only one, and then needs no key. */
        part->has_key = part->has_reading && merger->added && !merger->in_turn;
        if (part->has_key)
            key = lookahead_time(&part->lookahead, savefile, &part->reading, 0);
        if (!part->has_reading || merger->added >= KEPT_OPEN) {
            close_part(part);
            counter_set(&merger->vigil->bytes_read, read_before);
        }
    }
    heap_push(&merger->parts, (struct heap_entry){key, merger->added++, part});
    return 0;
}

void merger_ready(struct merger *merger)
{
    struct catalog *catalog = merger->catalog;
    struct error cannot_happen;
    if (!interfaces_count(catalog->interfaces)) {
        int kind =
            catalog_kind(catalog, LINK_TYPE_ETHERNET, false, MAX_PACKET_BYTES, &cannot_happen);
        catalog_interface(catalog, (unsigned)kind, "", "", NULL, 0, &cannot_happen);
    }
    for (unsigned i = 0; i < interfaces_count(catalog->interfaces) && merger->snaplen; i++)
        catalog->interfaces->items[i].link.snaplen = merger->snaplen;
}

/* The lowest key but the first. */
static uint64_t second_key(const struct heap *parts)
{
    return MIN(parts->count > 1 ? parts->entries[1].key : UINT64_MAX,
               parts->count > 2 ? parts->entries[2].key : UINT64_MAX);
}

int merger_next(struct merger *merger, struct reading *reading, struct error *error)
{
    while (merger->parts.count) {
        struct heap_entry first = merger->parts.entries[0];
        struct part *part = first.item;
        if (part->has_key) {
            part->has_reading = part->has_key = false;
            *reading = part->reading;
            savefile_normalize(part->savefile, reading);
            return 1;
        }
        if (!part->savefile)
            part->savefile = savefile_open(part->input_file, merger->catalog, merger->vigil, error);
        int result = part->has_reading ? 1
                     : part->savefile
                         ? lookahead_next(&part->lookahead, part->savefile, &part->reading, error)
                         : -1;
        if (result <= 0)
            drop_first(merger);
        if (result < 0)
            return -1;
        if (result > 0) {
            part->has_reading = part->has_key = true;
            first.key = merger->in_turn
                            ? 0
                            : lookahead_time(&part->lookahead, part->savefile, &part->reading,
                                             second_key(&merger->parts));
            heap_replace_first(&merger->parts, first);
        }
    }
    return 0;
}

const struct input_file *merger_source(const struct merger *merger)
{
    return ((const struct part *)merger->parts.entries[0].item)->input_file;
}

size_t merger_take_ready(struct merger *merger, struct packet packets[], size_t most)
{
    const struct part *part = merger->parts.count == 1 || (merger->parts.count && merger->in_turn)
                                  ? merger->parts.entries[0].item
                                  : NULL;
    return part && lookahead_is_empty(&part->lookahead)
               ? savefile_take_ready(part->savefile, packets, most)
               : 0;
}

double merger_progress(const struct merger *merger)
{
    if (merger->has_pipe || !merger->size_bytes)
        return -1;
    return MIN(1, (double)counter_get(&merger->vigil->bytes_read) / (double)merger->size_bytes);
}
