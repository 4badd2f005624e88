#include "programs/flow_options.h"

struct option_table flow_options(struct settings *settings)
{
    static const struct option_row heading[] = {{.help = "Whole conversations:"}};
    return (struct option_table){OPTION_ROWS(heading), .section = SECTION_FLOWS,
                                 .parts = {.top = settings, .rule = &settings->rules[0]}};
}

int flow_options_check(const struct settings *settings, bool has_capture, struct error *error)
{
    const struct rule_settings *rule = &settings->rules[0];
    if (rule->flow && rule->history_ns && !has_capture)
        return fail_usage(error, "--history needs -w, since --forward gets none");
    return 0;
}
