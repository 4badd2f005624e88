#include "programs/shared_options.h"

#include <stdlib.h>
#include <string.h>

#include "config/units.h"

static int copy_once(char **field, const char *typed, const char *value, struct error *error)
{
    const char *text = *field;
    if (option_set_once(&text, typed, value, error))
        return -1;
    settings_set_text(field, text);
    return 0;
}

#define TEXT_OPTION(name, field)                                                                   \
    OPTION_HANDLER(name, struct rule_settings)                                                     \
    {                                                                                              \
        return copy_once(&self->field, typed, value, error);                                       \
    }

TEXT_OPTION(set_inner, inner)
TEXT_OPTION(set_addresses, lists[LIST_ADDRESSES])
TEXT_OPTION(set_domains, lists[LIST_DOMAINS])
TEXT_OPTION(set_strings, lists[LIST_STRINGS])
TEXT_OPTION(set_regexes, lists[LIST_REGEXES])
TEXT_OPTION(set_kernel, kernel)

OPTION_HANDLER(set_nocase, struct rule_settings)
{
    self->nocase = true;
    return 0;
}

struct option_table list_options(struct rule_settings *rule)
{
    static const struct option_row rows[] = {
        {.help = "More conditions, all of which must hold. A list has one entry a line:"},
        {0, "inner", "EXPRESSION", "for the innermost IP packet, inside any tunnels", set_inner},
        {0, "addresses", "FILE", "addresses, prefixes and ranges, at any IP layer", set_addresses},
        {0, "domains", "FILE", "names in DNS questions, TLS and HTTP Host", set_domains},
        {0, "strings", "FILE", "strings, one of which the payload holds", set_strings},
        {0, "regexes", "FILE", "regular expressions, in Hyperscan's syntax", set_regexes},
        {0, "nocase", NULL, "strings and regexes match letters in either case", set_nocase},
    };
    return OPTION_TABLE(rows, rule);
}

OPTION_HANDLER(set_function, struct rule_settings)
{
    return rule_set_function(self, value, error) ? fail_within(error, "%s", typed) : 0;
}

OPTION_HANDLER(add_define, struct rule_settings)
{
    size_t length = strcspn(value, "=");
    char *name = must(strndup(value, length));
    int result = rule_add_define(self, name, value[length] ? value + length + 1 : "1", error);
    free(name);
    return result ? fail_within(error, "%s", typed) : 0;
}

OPTION_HANDLER(set_readonly, struct rule_settings)
{
    self->readonly = true;
    return 0;
}

/* Returns what follows the "=", and the name in a string that the caller frees. */
static const char *split_pair(const char *typed, const char *value, char **name,
                              struct error *error)
{
    const char *sign = strchr(value, '=');
    if (!sign || !sign[1]) {
        fail_usage(error, "%s: \"%s\" needs a name, \"=\" and a value", typed, value);
        return NULL;
    }
    *name = must(strndup(value, (size_t)(sign - value)));
    return sign + 1;
}

static int add_buffer(struct rule_settings *rule, const char *typed, const char *value,
                      bool is_file, struct error *error)
{
    char *name = NULL;
    const char *rest = split_pair(typed, value, &name, error);
    struct buffer_settings *buffer = rest ? rule_add_buffer(rule, name, error) : NULL;
    free(name);
    if (!buffer || (!is_file && parse_size(typed, rest, &buffer->size_bytes, error)))
        return -1;
    buffer->file = is_file ? text_copy(rest) : NULL;
    return buffer_settle_size(buffer, error);
}

OPTION_HANDLER(add_zeroed_buffer, struct rule_settings)
{
    return add_buffer(self, typed, value, false, error);
}

OPTION_HANDLER(add_loaded_buffer, struct rule_settings)
{
    return add_buffer(self, typed, value, true, error);
}

OPTION_HANDLER(save_buffer, struct rule_settings)
{
    char *name = NULL;
    const char *path = split_pair(typed, value, &name, error);
    if (!path)
        return -1;
    struct buffer_settings *buffer = self->buffers;
    while (buffer < self->buffers + self->buffer_count && strcmp(buffer->name, name) != 0)
        buffer++;
    int result =
        buffer == self->buffers + self->buffer_count
            ? fail_usage(error, "%s: no buffer \"%s\" has been given before it", typed, name)
            : copy_once(&buffer->save, typed, path, error);
    free(name);
    return result;
}

OPTION_HANDLER(set_parallel, struct rule_settings)
{
    self->parallel = true;
    return 0;
}

static int set_amount(unsigned *amount, const char *typed, const char *value, struct error *error)
{
    uint64_t number = 0;
    int result = parse_number(typed, value, 1, MAX_RECORDS_BYTES, &number, error);
    *amount = (unsigned)number;
    return result;
}

OPTION_HANDLER(set_record_size, struct rule_settings)
{
    return set_amount(&self->record_bytes, typed, value, error);
}

OPTION_HANDLER(set_max_records, struct rule_settings)
{
    return set_amount(&self->max_records, typed, value, error);
}

struct option_table kernel_options(struct rule_settings *rule)
{
    static const struct option_row rows[] = {
        {.help = "A filter of your own, which sees the packets that meet the conditions:"},
        {0, "kernel", "FILE", "an OpenNet filter, in C", set_kernel},
        {0, "function", "NAME", "the function to run, in a file of several", set_function},
        {0, "define", "NAME=VALUE", "a macro for the filter; may be repeated", add_define},
        {0, "readonly", NULL, "the filter rewrites no bytes, which saves a copy", set_readonly},
        {0, "zero-buffer", "NAME=SIZE", "memory that it keeps, as its next parameter",
         add_zeroed_buffer},
        {0, "load-buffer", "NAME=FILE", "likewise, filled from a file", add_loaded_buffer},
        {0, "save-buffer", "NAME=FILE", "write such a buffer out at the end", save_buffer},
        {0, "parallel", NULL, "judge several blocks at once, though it has buffers", set_parallel},
        {0, "record-size", "N", "the size of the records that it emits", set_record_size},
        {0, "max-records", "N", "the most of them for one packet (4)", set_max_records},
    };
    return OPTION_TABLE(rows, rule);
}

int rule_options_check(const struct rule_settings *rule, struct error *error)
{
    if (rule->nocase && !rule_reads_payloads(rule))
        return fail_usage(error, "--nocase needs --strings or --regexes");
    const char *option = rule->function       ? "--function"
                         : rule->define_count ? "--define"
                         : rule->readonly     ? "--readonly"
                         : rule->buffer_count ? "a buffer"
                         : rule->parallel     ? "--parallel"
                         : rule->record_bytes ? "--record-size"
                                              : NULL;
    return option && !rule->kernel ? fail_usage(error, "%s needs --kernel", option)
                                   : rule_check_records(rule, error);
}

OPTION_HANDLER(set_backend, struct settings)
{
    return parse_choice(typed, value, backend_names, (int *)&self->backend, error);
}

OPTION_HANDLER(set_opencl_device, struct settings)
{
    return copy_once(&self->opencl_device, typed, value, error);
}

OPTION_HANDLER(set_buffer, struct settings)
{
    if (parse_size(typed, value, &self->buffer_bytes, error))
        return -1;
    return self->buffer_bytes < MIN_QUEUE_BUFFER_BYTES
               ? fail_usage(error, "%s: \"%s\" is less than 1M, the least for each queue", typed,
                            value)
               : 0;
}

OPTION_HANDLER(set_flush, struct settings)
{
    return parse_number(typed, value, 0, MAX_FLUSH_US, &self->flush_us, error);
}

OPTION_HANDLER(set_idle, struct settings)
{
    return parse_choice(typed, value, idle_names, (int *)&self->idle, error);
}

OPTION_HANDLER(set_filter_timeout, struct settings)
{
    return settings_set_filter_timeout(self, typed, value, error);
}

OPTION_HANDLER(add_eal, struct settings)
{
    char *joined = self->eal ? text_format("%s %s", self->eal, value) : text_copy(value);
    free(self->eal);
    self->eal = joined;
    return 0;
}

struct option_table pipeline_options(struct settings *settings)
{
    static const struct option_row rows[] = {
        {.help = "Tuning:"},
        {0, "backend", "NAME", "auto (the GPU if it works), cuda, opencl or cpu", set_backend},
        {0, "opencl-device", "WHICH", "its number, or a part of its name (the first GPU)",
         set_opencl_device},
        {0, "buffer", "SIZE", "memory for packets that await their verdict", set_buffer},
        {0, "flush-us", "N", "the longest wait for a block to fill (1000)", set_flush},
        {0, "idle", "MODE", "sleep, or poll for the lowest latency", set_idle},
        {0, "filter-timeout", "TIME", "a filter that takes longer has hung (2s)",
         set_filter_timeout},
        {0, "eal", "ARGUMENTS", "more arguments for DPDK's EAL", add_eal},
    };
    return OPTION_TABLE(rows, settings);
}
