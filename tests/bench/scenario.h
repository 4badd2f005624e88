/* What every contender gets: the same packets, list and oracle, through the same kind of port. */
#pragma once

#include "bench.h"
#include "fake_port.h"
#include "lists/set.h"
#include "report.h"

struct scenario {
    const struct bench *bench;
    struct frame_set frame_set;
    double frame_bytes; /* the mean */
    struct names names;
    struct oracle oracle;
    struct oracle followed; /* for the rule of --follow alone */
    bool checks_packets;    /* for their bytes and order, and not only their counts */
    char *list;
    struct list_set lists; /* held, so that the oracle and the runs need not each build them */
};

/* It starts as zeros. On failure too, the caller clears it. */
int scenario_make(struct scenario *scenario, const struct bench *bench, struct error *error);
void scenario_clear(struct scenario *scenario);

/* What is known before any run. */
struct report scenario_report(const struct scenario *scenario);

/* Adds the fake port to the settings, and then the null ports if it forwards. Once for a process.
 */
void scenario_add_ports(const struct scenario *scenario, unsigned queues, unsigned null_queues);

/* Fills in a fake port, and attaches it. */
int scenario_attach(const struct scenario *scenario, struct fake_port *fake_port, unsigned queue,
                    struct report *report, struct error *error);

/* One that accepts what any of the rules' expressions does. The caller frees it. */
char *scenario_expression(const struct scenario *scenario);
