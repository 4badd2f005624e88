#include "programs/input_options.h"

#include <stdlib.h>
#include <string.h>

#include <pcap/pcap.h>

#include "base/log.h"
#include "config/units.h"
#include "port/device.h"

#define MAX_LIST_BYTES (16 * MIB)

OPTION_HANDLER(set_device, struct input_options)
{
    return option_set_once(&self->device, typed, value, error);
}

OPTION_HANDLER(add_file, struct input_options)
{
    if (option_add(&self->files, typed, value, error))
        return -1;
    settings_add_input(self->settings, value);
    return 0;
}

OPTION_HANDLER(set_list_path, struct input_options)
{
    return option_set_once(&self->list_path, typed, value, error);
}

OPTION_HANDLER(set_ring_size, struct input_options)
{
    uint64_t size_kib = 0;
    int result = parse_number(typed, value, 1, INT32_MAX / KIB, &size_kib, error);
    self->port.ring_bytes = size_kib * KIB;
    return result;
}

OPTION_HANDLER(set_direction, struct input_options)
{
    static const char *const names[] = {
        [DIRECTION_BOTH] = "inout", [DIRECTION_IN] = "in", [DIRECTION_OUT] = "out", NULL};
    int direction = 0;
    while (names[direction] && strcasecmp(names[direction], value) != 0)
        direction++;
    int result = names[direction] ? 0 : parse_choice(typed, value, names, &direction, error);
    self->port.direction = (enum direction)direction;
    return result;
}

OPTION_HANDLER(set_link_type, struct input_options)
{
    self->port.dlt = pcap_datalink_name_to_val(value);
    if (self->port.dlt < 0)
        return fail_usage(error, "%s: no link type \"%s\"; -L lists a device's", typed, value);
    return 0;
}

OPTION_HANDLER(set_immediate, struct input_options)
{
    self->port.immediate = true;
    return 0;
}

struct option_table input_options(struct input_options *options, struct option_parts parts)
{
    static const struct option_row rows[] = {
        {.help = "Input:"},
        {'i', "interface", "DEVICE", "capture from this device, by name or by -D's number",
         set_device},
        {'r', NULL, "FILE", "read a capture file, or several by time; - is standard input",
         add_file},
        {'V', NULL, "FILE", "read the capture files that it names, one after another",
         set_list_path},
        {'B', "buffer-size", "KIB", "make the capture buffer at least this large", set_ring_size},
        {'Q', "direction", "in|out|inout", "capture only packets of this direction", set_direction},
        {'y', "linktype", "TYPE", "capture with this link type, one of -L's", set_link_type},
        {0, "immediate-mode", NULL, "pass each packet on as it arrives", set_immediate},
    };
    return (struct option_table){OPTION_ROWS(rows), options, SECTION_INPUT, .parts = parts};
}

static int add_listed_files(const struct input_options *options, struct error *error)
{
    bool is_piped = strcmp(options->list_path, "-") == 0;
    char *text;
    if (file_read_text(is_piped ? "/dev/stdin" : options->list_path, MAX_LIST_BYTES, &text, error))
        return -1;
    for (char *rest = text, *name; (name = strsep(&rest, "\r\n"));)
        if (name[strspn(name, " \t")])
            settings_add_input(options->settings, name);
    free(text);
    options->settings->reads_in_turn = true;
    return options->settings->input ? 0
                                    : fail_usage(error, "-V: %s names no file", options->list_path);
}

int input_options_settle(struct input_options *options, struct error *error)
{
    const struct port_settings *port = &options->port;
    const char *reads = options->list_path ? "-V" : options->files.count ? "-r" : NULL;
    if (!reads)
        return 0;
    if (options->device)
        return fail_usage(error, "-i and %s cannot be used together", reads);
    if (options->list_path && options->files.count)
        return fail_usage(error, "-r and -V cannot be used together");
    if (port->queues > 1)
        return fail_usage(error, "--queues is for a live device: a file is read in its own order");
    if (port->timestamps != TIMESTAMPS_HOST)
        return fail_usage(error, "--timestamps is for a live device: a file has its own");
    if (port->transmit_queues > 1)
        return fail_usage(error, "--transmit-queues is for a live device: a file keeps its order");
    if (port->direction != DIRECTION_BOTH)
        log_warning("-Q has no effect on a file, as in tcpdump");
    if (port->dlt != DLT_OF_DEVICE)
        log_warning("-y has no effect on a file, as in tcpdump");
    return options->list_path ? add_listed_files(options, error) : 0;
}

/* A number is a place in -D's list, and no device at all is the first there, as in tcpdump. */
int input_options_add_port(const struct input_options *options, struct error *error)
{
    struct settings *settings = options->settings;
    const char *name = options->device ? options->device : "1";
    uint64_t number;
    char *device = parse_number("-i", name, 1, UINT32_MAX, &number, error)
                       ? text_copy(name)
                       : device_by_number(number, error);
    struct port_settings *port = device ? settings_add_port(settings, device, device, error) : NULL;
    free(device);
    if (!port)
        return -1;
    struct port_settings wanted = options->port;
    wanted.name = port->name;
    wanted.device = port->device;
    wanted.transmit_queues = port->transmit_queues; /* the option is for --forward */
    *port = wanted;
    /* A DPDK port has no ring in the kernel, so its packets wait in gpucap's own buffer. */
    if (device_kind(port->device) != DEVICE_KERNEL && !settings->buffer_bytes &&
        port->ring_bytes > settings_buffer_bytes(settings, MAX(port->queues, 1)))
        settings->buffer_bytes = port->ring_bytes;
    return 0;
}
