#include "programs/print_options.h"

#define MOST_TIME_LEVEL 5

OPTION_HANDLER(pass_along, struct print_options)
{
    paths_append(&self->words, typed);
    return 0;
}

OPTION_HANDLER(pass_on, struct print_options)
{
    self->needs_tcpdump = true;
    return pass_along(self, typed, value, error);
}

OPTION_HANDLER(pass_time, struct print_options)
{
    if (++self->time_level > MOST_TIME_LEVEL)
        return fail_usage(error, "there are only -t, -tt, -ttt, -tttt and -ttttt");
    return pass_on(self, typed, value, error);
}

OPTION_HANDLER(set_print, struct print_options)
{
    self->needs_tcpdump = self->beside_file = true;
    return 0;
}

OPTION_HANDLER(set_count, struct print_options)
{
    self->counts = true;
    return 0;
}

struct option_table print_options(struct print_options *options)
{
    static const struct option_row rows[] = {
        {0, "count", NULL, "print only the number of kept packets", set_count},
        {.help = "Printing, which the installed tcpdump does. With -w, these need --print:"},
        {0, "print", NULL, "print as tcpdump does, also with -w", set_print},
        {'A', NULL, NULL, "each packet in ASCII", pass_on},
        {'x', NULL, NULL, "in hexadecimal; -xx with the link's header", pass_on},
        {'X', NULL, NULL, "in both; -XX with the link's header", pass_on},
        {'e', NULL, NULL, "the link's header on each line", pass_on},
        {'t', NULL, NULL, "no time; -tt, -ttt, -tttt and -ttttt give it in other forms", pass_time},
        {'S', "absolute-tcp-sequence-numbers", NULL, "rather than relative ones", pass_on},
        {'K', "dont-verify-checksums", NULL, "leave checksums unchecked", pass_on},
        {'#', "number", NULL, "number the lines", pass_on},
        {'n', NULL, NULL, "with any of those: look up no names", pass_along},
        {'q', NULL, NULL, "likewise: shorter lines", pass_along},
        {'v', NULL, NULL, "likewise: more detail; also -vv and -vvv", pass_along},
    };
    return OPTION_TABLE(rows, options);
}
