/* What a service knows to be wrong, kept where the counters' snapshot finds it. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "pipeline/parts.h"

void pipeline_set_problem(struct pipeline *pipeline, enum problem problem, const char *text)
{
    pipeline_lock(pipeline);
    TEXT_SET(pipeline->problems[problem], text ? text : "");
    pipeline_unlock(pipeline);
}

static uint64_t generation_of(struct pipeline *pipeline)
{
    pipeline_lock(pipeline);
    uint64_t number = pipeline->supervisor.standing.ruleset->policy.number;
    pipeline_unlock(pipeline);
    return number;
}

void pipeline_raise_problem(struct pipeline *pipeline, enum problem problem, enum event_type type,
                            const char *format, ...)
{
    char text[2 * KIB];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    pipeline_set_problem(pipeline, problem, text);
    events_notify(pipeline->events, type, generation_of(pipeline), NULL, "%s", text);
}

void pipeline_set_reload_check(struct pipeline *pipeline, reload_check *check, void *context)
{
    pipeline->supervisor.check = check;
    pipeline->supervisor.check_context = context;
}

void pipeline_count_reload(struct pipeline *pipeline, bool has_succeeded)
{
    counter_add(&pipeline->reloads[has_succeeded], 1);
}

static const struct list *find_empty_list(const struct ruleset *ruleset, unsigned rule)
{
    const struct list_set *set = &ruleset->lists;
    for (const struct list_use *use = set->uses; use < set->uses + set->count; use++)
        if (use->rules >> rule & 1 && !use->list->lines.count)
            return use->list;
    return NULL;
}

#define EMPTY_LIST "rule \"%s\" matches nothing, because of the empty list %s"

void pipeline_tell_of_empty_lists(struct pipeline *pipeline)
{
    pipeline_lock(pipeline);
    const struct ruleset *ruleset = pipeline->supervisor.standing.ruleset;
    for (unsigned rule = 0; rule < ruleset->policy.rule_count; rule++) {
        const struct list *list = find_empty_list(ruleset, rule);
        const char *name = ruleset->policy.rule_names[rule];
        if (list)
            events_notify(pipeline->events, EVENT_LIST_EMPTY, ruleset->policy.number, name,
                          EMPTY_LIST, name, list->lines.path);
    }
    pipeline_unlock(pipeline);
}

void pipeline_list_problems(const struct pipeline *pipeline, struct stats *stats)
{
    const struct ruleset *ruleset = pipeline->supervisor.standing.ruleset;
    for (int problem = 0; problem < PROBLEM_COUNT; problem++)
        if (*pipeline->problems[problem])
            stats_add_problem(stats, "%s", pipeline->problems[problem]);
    /* Nothing of a file is lost: it can be read again, and no match is a true answer. */
    for (unsigned rule = 0; rule < ruleset->policy.rule_count && !pipeline->settings->input;
         rule++) {
        const struct list *list = find_empty_list(ruleset, rule);
        if (list)
            stats_add_problem(stats, EMPTY_LIST, ruleset->policy.rule_names[rule],
                              list->lines.path);
    }
}
