#include "ruleset/inputs.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "block/link.h"
#include "port/check.h"
#include "port/host.h"

static_assert(MAX_LINK_KINDS <= MAX_PROGRAM_INPUTS && MAX_PORTS <= MAX_PROGRAM_INPUTS, "room");

static struct interfaces *describe_ports(const struct inputs *inputs,
                                         const struct settings *settings)
{
    struct interfaces *interfaces = must(calloc(1, sizeof *interfaces));
    interfaces->live = interfaces->counted = true;
    for (unsigned i = 0; i < inputs->count; i++) {
        const struct input *input = &inputs->list[i];
        struct interface *interface = &interfaces->items[i];
        const char *device = *input->name ? settings->ports[input->port].device : "";
        TEXT_SET(interface->name, input->name);
        TEXT_SET(interface->description, strcmp(device, input->name) ? device : "");
        interface->link = input->source->link;
        interface->link_number = input->port;
    }
    counter_set(&interfaces->count, inputs->count);
    return interfaces;
}

static int open_files(struct inputs *inputs, const struct settings *settings, struct error *error)
{
    if (!settings->input)
        return 0;
    if (!(inputs->reader = reader_open(&settings->inputs, settings->reads_in_turn, error)))
        return -1;
    inputs->list[inputs->count++] =
        (struct input){settings->input, 0, reader_source(inputs->reader)};
    return 0;
}

static int settle(struct inputs *inputs, const struct settings *settings, struct error *error)
{
    for (unsigned i = 0; i < inputs->count; i++)
        inputs->queue_count += inputs->list[i].source->queue_count;
    if (inputs->queue_count == 0 || inputs->queue_count > MAX_QUEUES)
        return fail_usage(error, "there must be from 1 to %d receive queues in all, not %u",
                          MAX_QUEUES, inputs->queue_count);
    if (settings->buffer_bytes &&
        settings->buffer_bytes < inputs->queue_count * MIN_QUEUE_BUFFER_BYTES)
        return fail_usage(error, "the buffer must be at least %uM: 1M for each queue",
                          inputs->queue_count);
    inputs->interfaces = inputs->reader ? reader_catalog(inputs->reader)->interfaces
                                        : describe_ports(inputs, settings);
    return 0;
}

int inputs_open(struct inputs *inputs, const struct settings *settings, struct error *error)
{
    if (open_files(inputs, settings, error) || ports_open(settings, inputs->ports, error))
        return -1;
    for (unsigned i = 0; i < settings->port_count; i++)
        if (inputs->ports[i] && inputs->ports[i]->use.receives)
            inputs->list[inputs->count++] =
                (struct input){settings->ports[i].name, i, &inputs->ports[i]->source};
    return settle(inputs, settings, error);
}

int inputs_expect(struct inputs *inputs, const struct settings *settings, struct error *error)
{
    if (open_files(inputs, settings, error) || ports_check(settings, error))
        return -1;
    host_check(settings);
    for (unsigned i = 0; i < settings->port_count; i++) {
        const struct port_settings *port = &settings->ports[i];
        if (!port_use_of(settings, i).receives)
            continue;
        inputs->expected[i] = (struct source){.link = link_of_dlt(port_expected_dlt(port)),
                                              .has_direction = port_has_direction(port),
                                              .queue_count = port_expected_queues(port)};
        inputs->list[inputs->count++] = (struct input){port->name, i, &inputs->expected[i]};
    }
    /* gpucap checks a filter with no source named too. */
    if (!inputs->count && !settings->service) {
        inputs->expected[0] = (struct source){
            .link = link_of_dlt(settings->assumed_dlt), .queue_count = 1, .has_direction = true};
        inputs->list[inputs->count++] = (struct input){"", 0, &inputs->expected[0]};
    }
    return settle(inputs, settings, error);
}

int inputs_start(struct inputs *inputs, struct error *error)
{
    return ports_start(inputs->ports, error);
}

void inputs_close(struct inputs *inputs)
{
    ports_close(inputs->ports);
    if (!inputs->reader)
        free(inputs->interfaces);
    reader_free(inputs->reader);
}

unsigned inputs_list_links(const struct inputs *inputs,
                           struct program_input links[MAX_PROGRAM_INPUTS])
{
    if (!inputs->reader) {
        for (unsigned i = 0; i < inputs->count; i++)
            links[i] =
                (struct program_input){inputs->list[i].port, .link = inputs->list[i].source->link,
                                       .has_direction = inputs->list[i].source->has_direction};
        return inputs->count;
    }
    const struct catalog *catalog = reader_catalog(inputs->reader);
    for (unsigned i = 0; i < catalog->kind_count; i++)
        links[i] =
            (struct program_input){i, catalog->kinds[i].link, .file = catalog->kinds[i].handle};
    return catalog->kind_count;
}
