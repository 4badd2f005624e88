#include "capture/input/reader.h"

#include <stdlib.h>

#include "base/signals.h"
#include "capture/input/merger.h"

#define BURST 64

struct reader {
    struct source source;
    struct input_file *input_files;
    struct catalog *catalog;
    struct vigil vigil;
    struct merger *merger;
    unsigned known_kinds; /* those that the rules have been compiled for */
    int (*adapt)(void *context, struct error *error);
    void *context;
    struct rx_ring *rx_ring; /* NULL until receiving */
    const atomic_bool *stop; /* likewise */
};

/* A quiet pipe must neither hold back the packets before the pause nor block a stop. */
static bool keeps_waiting(void *context)
{
    struct reader *reader = context;
    if (reader->rx_ring)
        rx_ring_seal(reader->rx_ring);
    return !(reader->stop ? *reader->stop : signals_stop_requested());
}

static int pass_on(struct reader *reader, const struct reading *reading, struct error *error)
{
    struct interface *interface = &reader->catalog->interfaces->items[reading->interface];
    if (interface->link_number >= reader->known_kinds) {
        reader->known_kinds = reader->catalog->kind_count;
        if (reader->adapt(reader->context, error))
            return -1;
    }
    struct packet packets[BURST];
    packets[0] = reading->packet;
    size_t count = 1 + merger_take_ready(reader->merger, packets + 1, BURST - 1);
    counter_add(&interface->received, count);
    rx_ring_switch(reader->rx_ring, reading->interface, interface->link_number,
                   interface->link.type);
    rx_ring_put(reader->rx_ring, packets, count);
    return 0;
}

static int receive(struct source *source, unsigned queue, struct rx_ring *rx_ring,
                   const atomic_bool *stop, struct error *error)
{
    struct reader *reader = CONTAINER_OF(source, struct reader, source);
    (void)queue;
    reader->rx_ring = rx_ring;
    reader->stop = stop;
    struct reading reading;
    struct error latest;
    bool failed = false;
    for (int result; !*stop && (result = merger_next(reader->merger, &reading, &latest));) {
        if (result > 0 && pass_on(reader, &reading, &latest) == 0)
            continue;
        if (failed)
            error_report(error);
        *error = latest;
        failed = true;
        if (result > 0)
            break;
    }
    return failed ? -1 : 0;
}

struct reader *reader_open(const struct paths *paths, bool in_turn, struct error *error)
{
    static const struct source_ops ops = {receive, NULL};
    struct reader *reader = allocate(sizeof *reader);
    reader->input_files = allocate(paths->count * sizeof *reader->input_files);
    reader->catalog = catalog_new();
    reader->catalog->interfaces->counted = true;
    reader->vigil = (struct vigil){.keeps_waiting = keeps_waiting, .context = reader};
    reader->merger = merger_new(reader->catalog, &reader->vigil);
    if (in_turn)
        merger_take_in_turn(reader->merger);
    for (size_t i = 0; i < paths->count; i++) {
        reader->input_files[i].path = paths->items[i];
        if (merger_add(reader->merger, &reader->input_files[i], error)) {
            reader_free(reader);
            return NULL;
        }
    }
    merger_ready(reader->merger);
    reader->known_kinds = reader->catalog->kind_count;
    reader->source =
        (struct source){&ops, reader->catalog->interfaces->items[0].link, .queue_count = 1};
    return reader;
}

void reader_free(struct reader *reader)
{
    if (!reader)
        return;
    merger_free(reader->merger);
    catalog_free(reader->catalog);
    free(reader->input_files);
    free(reader);
}

struct source *reader_source(struct reader *reader)
{
    return &reader->source;
}

const struct catalog *reader_catalog(const struct reader *reader)
{
    return reader->catalog;
}

void reader_on_new_link(struct reader *reader, int (*adapt)(void *context, struct error *error),
                        void *context)
{
    reader->adapt = adapt;
    reader->context = context;
}

double reader_progress(const struct reader *reader)
{
    return merger_progress(reader->merger);
}
