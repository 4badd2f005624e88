#include "programs/shared_options.h"

struct option_table list_options(struct settings *settings, struct rule_settings *rule)
{
    static const struct option_row heading[] = {
        {.help =
             "More conditions, all of which must hold. Repeat a list's option for more files:"}};
    return (struct option_table){OPTION_ROWS(heading), .section = SECTION_LISTS,
                                 .parts = {.top = settings, .rule = rule}};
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
