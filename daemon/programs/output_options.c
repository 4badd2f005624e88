#include "programs/output_options.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "config/units.h"

#define MILLION 1000000
#define LONGEST_PERIOD_S UINT32_MAX

static const char *const precisions[] = {"micro", "nano", NULL};

OPTION_HANDLER(set_path, struct output_options)
{
    return option_set_once(&self->path, typed, value, error);
}

OPTION_HANDLER(set_pcapng, struct output_options)
{
    self->pcapng = true;
    return 0;
}

OPTION_HANDLER(set_precision, struct output_options)
{
    int precision = 0;
    int result = parse_choice(typed, value ? value : typed + 2, precisions, &precision, error);
    self->capture.nanoseconds = precision == 1;
    return result;
}

OPTION_HANDLER(set_unbuffered, struct output_options)
{
    self->capture.unbuffered = true;
    return 0;
}

struct option_table output_options(struct output_options *options, struct option_parts parts)
{
    static const struct option_row rows[] = {
        {.help = "Output:"},
        {'w', NULL, "FILE", "write pcap, or by its ending .pcapng and .zst; - is standard output",
         set_path},
        {0, "pcapng", NULL, "write pcapng, whatever the name", set_pcapng},
    };
    return (struct option_table){OPTION_ROWS(rows), options, SECTION_OUTPUT, .parts = parts};
}

struct option_table timing_options(struct output_options *options)
{
    static const struct option_row rows[] = {
        {0, "nano", NULL, "keep nanoseconds", set_precision},
        {0, "micro", NULL, "keep microseconds, which is the default", set_precision},
        {0, "time-stamp-precision", "micro|nano", "the same as --micro or --nano", set_precision},
        {'l', NULL, NULL, "the same as -U", set_unbuffered},
    };
    return OPTION_TABLE(rows, options);
}

static bool is_bare_number(const char *text)
{
    return !text[strspn(text, "0123456789.")];
}

OPTION_HANDLER(set_size, struct output_options)
{
    bool is_bare = is_bare_number(value);
    if (is_bare
            ? parse_number(typed, value, 1, INT64_MAX / MILLION, &self->capture.rotate_bytes, error)
            : parse_size(typed, value, &self->capture.rotate_bytes, error))
        return -1;
    self->capture.rotate_bytes *= is_bare ? MILLION : 1;
    return self->capture.rotate_bytes ? 0 : fail_usage(error, "%s must be above zero", typed);
}

/* 0 turns it off. */
OPTION_HANDLER(set_period, struct output_options)
{
    if (!is_bare_number(value)) {
        if (parse_time(typed, value, &self->capture.rotate_ns, error))
            return -1;
        return self->capture.rotate_ns % SECOND ? fail_usage(error, "%s takes whole seconds", typed)
                                                : 0;
    }
    int result = parse_number(typed, value, 0, LONGEST_PERIOD_S, &self->capture.rotate_ns, error);
    self->capture.rotate_ns *= SECOND;
    return result;
}

OPTION_HANDLER(set_file_limit, struct output_options)
{
    return parse_number(typed, value, 1, INT32_MAX, &self->capture.file_limit, error);
}

OPTION_HANDLER(set_command, struct output_options)
{
    return option_set_once(&self->command, typed, value, error);
}

struct option_table rotation_options(struct output_options *options)
{
    static const struct option_row rows[] = {
        {.help = "Rotation:"},
        {'C', NULL, "SIZE", "a new file after so many million bytes, or a size such as 1G",
         set_size},
        {'G', NULL, "SECONDS", "a new file this often, with % in its name as in strftime",
         set_period},
        {'W', NULL, "COUNT", "with -C, reuse so many files; with -G alone, stop after them",
         set_file_limit},
        {'z', NULL, "PROGRAM", "run this on each closed file", set_command},
    };
    return OPTION_TABLE(rows, options);
}

int output_options_check(const struct output_options *options, struct error *error)
{
    const char *for_files = options->capture.rotate_bytes ? "-C"
                            : options->capture.rotate_ns  ? "-G"
                            : options->command            ? "-z"
                                                          : NULL;
    bool is_served = options->path && capture_address(options->path);
    if (is_served && options->pcapng)
        return fail_usage(error, "--pcapng is not for PCAP-over-IP, whose readers expect pcap");
    if (is_served && capture_check_address(options->path, error))
        return -1;
    if (for_files && (!options->path || is_served || strcmp(options->path, "-") == 0))
        return fail_usage(error, "%s needs -w with a file's name", for_files);
    if (options->capture.file_limit && !options->capture.rotate_bytes &&
        !options->capture.rotate_ns)
        return fail_usage(error, "-W needs -C or -G");
    if (options->path && capture_check_ending(options->path, error))
        return -1;
    return options->pcapng && !options->path ? fail_usage(error, "--pcapng needs -w") : 0;
}

int output_options_apply(const struct output_options *options, struct settings *settings,
                         struct error *error)
{
    struct capture_settings *capture =
        settings_add_capture(settings, "output", options->path ? options->path : "-", error);
    if (!capture)
        return -1;
    char *name = capture->name;
    char *path = capture->path;
    *capture = options->capture;
    capture->name = name;
    capture_set_path(capture, path);
    free(path);
    capture->format = !options->path    ? FORMAT_TEXT
                      : options->pcapng ? FORMAT_PCAPNG
                                        : capture->format;
    if (options->command)
        paths_append(&capture->post_rotate, options->command);
    uint64_t total_ns;
    if (!capture->rotate_bytes &&
        !__builtin_mul_overflow(capture->rotate_ns, capture->file_limit, &total_ns) && total_ns)
        settings->duration_ns =
            settings->duration_ns ? MIN(settings->duration_ns, total_ns) : total_ns;
    return 0;
}
