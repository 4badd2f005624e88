/* What every contender gets: the same packets, list and oracle, through the same kind of port. */
#pragma once

#include "bench.h"
#include "lists/set.h"
#include "report.h"
#include "wire.h"

struct scene {
    const struct bench *bench;
    struct lap lap;
    struct oracle oracle;
    char *list;
    struct list_set lists; /* held, so that the oracle and the runs need not each build them */
};

/* It starts as zeros. On failure too, the caller clears it. */
int scene_make(struct scene *scene, const struct bench *bench, struct error *error);
void scene_clear(struct scene *scene);

/* What is known before any run. */
struct report scene_report(const struct scene *scene);

/* Adds the wire to the settings, and then the null port if it forwards. Once for a process. */
void scene_add_ports(const struct scene *scene, unsigned queues, unsigned null_queues);

/* Fills in a wire but for its rx ring, and attaches it. */
int scene_attach(const struct scene *scene, struct wire *wire, unsigned queue,
                 struct report *report, struct error *error);

/* One that accepts what any of the rules' expressions does. The caller frees it. */
char *scene_expression(const struct scene *scene);
