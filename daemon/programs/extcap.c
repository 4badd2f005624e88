/* gpucap-extcap: shows gpucapd's kept packets to Wireshark as an interface. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "programs/client/tail.h"
#include "programs/options.h"
#include "rules/live_expression.h"

#define ANSWER_NS (5 * SECOND)

static const char usage[] =
    "Usage: gpucap-extcap OPTIONS\n"
    "Wireshark runs this from its extcap folder, which `tshark -G folders` names.\n";

struct request {
    const char *answer; /* to a question that has a fixed one */
    const char *socket;
    struct selection selection;
    bool captures;
};

OPTION_HANDLER(ask_for_interfaces, struct request)
{
    self->answer = "extcap {version=" GPUCAP_VERSION "}\n"
                   "interface {value=gpucap}{display=gpucapd's kept packets}\n";
    return 0;
}

/* The stream itself gives each port's true link type. */
OPTION_HANDLER(ask_for_links, struct request)
{
    self->answer = "dlt {number=1}{name=EN10MB}{display=Ethernet}\n";
    return 0;
}

OPTION_HANDLER(ask_for_options, struct request)
{
    self->answer = "arg {number=0}{call=--socket}{display=Control socket}{type=string}"
                   "{default=" DEFAULT_CONTROL_PATH "}\n";
    return 0;
}

OPTION_HANDLER(set_capture, struct request)
{
    self->captures = true;
    return 0;
}

OPTION_HANDLER(set_fifo, struct request)
{
    return option_set_once(&self->selection.output, typed, value, error);
}

OPTION_HANDLER(set_filter, struct request)
{
    self->selection.expression = value;
    return 0;
}

OPTION_HANDLER(set_socket, struct request)
{
    self->socket = value;
    return 0;
}

static const struct option_row rows[] = {
    {.help = "Options:"},
    {0, "extcap-interfaces", NULL, "list the interface", ask_for_interfaces},
    {0, "extcap-dlts", NULL, "list its link type", ask_for_links},
    {0, "extcap-config", NULL, "list its options", ask_for_options},
    {0, "capture", NULL, "write its packets as pcapng", set_capture},
    {0, "fifo", "FILE", "where to write them", set_fifo},
    {0, "extcap-capture-filter", "TEXT", "an expression; without --capture, check it", set_filter},
    {0, "socket", "PATH", "the control socket (" DEFAULT_CONTROL_PATH ")", set_socket},
    {0, "extcap-interface", "NAME", NULL, NULL},
    {0, "extcap-version", "VERSION", NULL, NULL},
};

/* Wireshark takes any line on standard output for the complaint. */
static void check_expression(const char *text)
{
    struct bpf_program program;
    struct error error;
    if (live_expression_compile(text, DLT_EN10MB, false, &program, &error))
        puts(error.text);
    else
        pcap_freecode(&program);
}

int main(int count, char *arguments[])
{
    struct request request = {.socket = DEFAULT_CONTROL_PATH,
                              .selection = {.pcapng = true, .is_live = true}};
    struct error error;
    char *words = NULL;
    int result = options_parse(
        &(struct command_line){usage, "", &OPTION_TABLE(rows, &request), .table_count = 1}, count,
        arguments, &words, &error);
    free(words);
    if (result)
        return (int)options_conclude(result, STATUS_OK, &error);
    if (request.answer)
        fputs(request.answer, stdout);
    else if (request.captures && request.selection.output)
        result = tail_run(request.socket, ANSWER_NS, &request.selection, &error);
    else if (request.selection.expression && !request.captures)
        check_expression(request.selection.expression);
    else
        result = fail_usage(&error, "this is for Wireshark to run; `gpucapctl tail` is for people");
    return (int)options_conclude(result, STATUS_OK, &error);
}
