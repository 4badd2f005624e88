#include "programs/foreign_options.h"

#define PIPE_TO(option)                                                                            \
    "it changes how tcpdump prints, so pipe the packets there: gpucap -w - ... | tcpdump -r "      \
    "- " option
#define NEWER " (only a recent tcpdump has it)"

const struct foreign_option foreign_options[] = {
    {'a', NULL, "for lines with host names, use --print without -n"},
    {'b', NULL, PIPE_TO("-b")},
    {'E', NULL, PIPE_TO("-E SECRETS")},
    {'f', NULL, "to print every address as a number, use --print -n"},
    {'g', "ip-oneline", PIPE_TO("-g") NEWER},
    {'H', NULL, PIPE_TO("-H")},
    {'m', NULL, PIPE_TO("-m MODULE")},
    {'M', NULL, PIPE_TO("-M SECRET")},
    {'N', NULL, PIPE_TO("-N")},
    {'T', NULL, PIPE_TO("-T TYPE")},
    {'u', NULL, PIPE_TO("-u")},
    {0, "lengths", PIPE_TO("--lengths") NEWER},
    {0, "print-sampling", PIPE_TO("--print-sampling N") NEWER},
    {0, "skip", "pipe the packets to tcpdump: gpucap -w - ... | tcpdump -r - --skip N" NEWER},
    {'I', "monitor-mode", "set the mode first, with: iw dev DEVICE set type monitor"},
    {'j', "time-stamp-type", "use --timestamps host or --timestamps nic"},
    {'J', "list-time-stamp-types",
     "--timestamps takes host or nic, and --check says whether a device has a clock"},
    {'O', "no-optimize", "the expression is always optimised, and -d prints the result"},
    {'Y', "debug-filter-parser", "use -d to see what an expression compiles to"},
    {0, "list-remote-interfaces", "use ssh HOST gpucap -D"},
    {'o', "output", "use -w FILE"},
    {0, "write", "use -w FILE"},
    {0, "read", "use -r FILE"},
    {0, "file", "use -r FILE to read, or -w FILE to write"},
    {0, "snaplen", "use -s N"},
    {0, "verbose", "use --print -v"},
    {0, "filter", "put a tcpdump expression after the options, or give --kernel a filter in C"},
    {0},
};
