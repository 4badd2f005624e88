#include "programs/shared_options.h"

struct option_table list_options(struct settings *settings, struct rule_settings *rule)
{
    static const struct option_row heading[] = {
        {.help =
             "More conditions, all of which must hold. Repeat a list's option for more files:"}};
    return (struct option_table){OPTION_ROWS(heading), .section = SECTION_LISTS,
                                 .parts = {.top = settings, .rule = rule}};
}

struct option_table flow_options(struct settings *settings)
{
    static const struct option_row heading[] = {{.help = "Whole conversations:"}};
    return (struct option_table){OPTION_ROWS(heading), .section = SECTION_FLOWS,
                                 .parts = {.top = settings, .rule = &settings->rules[0]}};
}

OPTION_HANDLER(set_balance, struct ids_options)
{
    self->balances = true;
    return 0;
}

struct option_table ids_options(struct ids_options *options, struct settings *settings,
                                struct port_settings *port)
{
    static const struct option_row rows[] = {
        {.help = "In front of an IDS:"},
        {0, "balance", NULL, "give each flow to just one of the ports of --forward", set_balance},
    };
    return (struct option_table){OPTION_ROWS(rows), options, SECTION_IDS,
                                 .parts = {.top = settings, .port = port}};
}

struct option_table kernel_options(struct rule_settings *rule)
{
    static const struct option_row heading[] = {
        {.help = "A filter of your own, which sees the packets that meet the conditions:"}};
    return (struct option_table){OPTION_ROWS(heading), .section = SECTION_KERNEL,
                                 .parts.rule = rule};
}

struct option_table pipeline_options(struct settings *settings)
{
    static const struct option_row heading[] = {{.help = "Tuning:"}};
    return (struct option_table){OPTION_ROWS(heading), .section = SECTION_TUNING,
                                 .parts.top = settings};
}

int rule_options_check(const struct rule_settings *rule, struct error *error)
{
    for (const struct setting *row = setting_table; row < setting_table + setting_count; row++)
        if (row->option.name && row->needs && setting_is_set(row, rule) &&
            !row->needs->is_met(rule))
            return fail_usage(error, "--%s needs %s", row->option.name, row->needs->as_options);
    /* Either of two options may have added it. */
    if (rule->buffer_count && !rule->kernel)
        return fail_usage(error, "a buffer needs --kernel");
    return rule_check_records(rule, error);
}
