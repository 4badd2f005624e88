#include "programs/flow_options.h"

#include "config/units.h"

OPTION_HANDLER(set_flow, struct settings)
{
    self->rules[0].flow = true;
    return 0;
}

OPTION_HANDLER(set_history, struct settings)
{
    return parse_duration(typed, value, &self->rules[0].history_ns, error);
}

OPTION_HANDLER(set_cutoff, struct settings)
{
    return rule_set_cutoff(&self->rules[0], typed, value, error);
}

OPTION_HANDLER(set_timeout, struct settings)
{
    return parse_duration(typed, value, &self->flow_timeout_ns, error);
}

OPTION_HANDLER(set_most, struct settings)
{
    return parse_number(typed, value, 1, MAX_FLOWS, &self->max_flows, error);
}

OPTION_HANDLER(set_buffer, struct settings)
{
    if (parse_size(typed, value, &self->history_buffer_bytes, error))
        return -1;
    return self->history_buffer_bytes < MIN_HISTORY_BUFFER_BYTES
               ? fail_usage(error, "%s: \"%s\" is less than 1M", typed, value)
               : 0;
}

struct option_table flow_options(struct settings *settings)
{
    static const struct option_row rows[] = {
        {.help = "Whole conversations:"},
        {0, "flow", NULL, "after a match, keep the rest of its flow, both ways", set_flow},
        {0, "history", "TIME", "with --flow, also what came this long before", set_history},
        {0, "cutoff", "SIZE", "keep only this much of each flow", set_cutoff},
        {0, "flow-timeout", "TIME", "the pause that ends a flow (2m; 90m if followed)",
         set_timeout},
        {0, "max-flows", "N", "the most that are remembered (4000000)", set_most},
        {0, "history-buffer", "SIZE", "memory for --history (1G)", set_buffer},
    };
    return OPTION_TABLE(rows, settings);
}

int flow_options_check(const struct settings *settings, bool has_capture, struct error *error)
{
    const struct rule_settings *rule = &settings->rules[0];
    if (rule->history_ns && !rule->flow)
        return fail_usage(error, "--history needs --flow");
    if (rule->history_ns && !has_capture)
        return fail_usage(error, "--history needs -w, since --forward gets none");
    return 0;
}
