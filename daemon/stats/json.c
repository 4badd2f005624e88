/* A snapshot as JSON, by the table of counters. */
#include "base/json.h"

#include <stdio.h>

#include "base/clock.h"
#include "stats/stats.h"
#include "stats/table.h"

static json_t *object_of(const struct stat_row rows[], const void *part);

static json_t *causes_of(const struct stat_row *row, const uint64_t counts[])
{
    json_t *causes = must(json_object());
    for (size_t cause = 0; cause < row->size / sizeof *counts; cause++)
        json_put(causes, row->causes[cause], json_count(counts[cause]));
    return causes;
}

static json_t *queues_of(const struct port_stats *port, const uint64_t counts[])
{
    json_t *queues = must(json_object());
    for (unsigned queue = 0; queue < port->queue_count; queue++) {
        char number[16];
        snprintf(number, sizeof number, "%u", queue);
        json_put(queues, number, json_count(counts[queue]));
    }
    return queues;
}

static json_t *types_of(const struct undecoded_stats undecoded[])
{
    json_t *types = must(json_object());
    for (size_t i = 0; i < UNDECODED_TYPES && *undecoded[i].type; i++)
        json_put(types, undecoded[i].type, json_count(undecoded[i].count));
    return types;
}

static json_t *list_of(const struct stat_row *row, const struct stats *stats)
{
    json_t *list = must(json_object());
    for (unsigned i = 0; row->kind == STAT_PORTS && i < stats->port_count; i++)
        json_put(list, stats->ports[i].name, object_of(row->members, &stats->ports[i]));
    for (unsigned i = 0; row->kind == STAT_RULES && i < stats->rule_count; i++)
        json_put(list, stats->rules[i].name, object_of(row->members, &stats->rules[i]));
    for (unsigned i = 0; row->kind == STAT_SINKS && i < stats->sink_count; i++)
        json_put(list, stats->sinks[i].name, object_of(row->members, &stats->sinks[i].counts));
    return list;
}

static json_t *value_of(const struct stat_row *row, const void *part)
{
    const void *field = (const char *)part + row->offset;
    switch (row->kind) {
    case STAT_TOTAL:
    case STAT_LEVEL:
        return json_count(row->size == sizeof(uint64_t) ? *(const uint64_t *)field
                                                        : *(const unsigned *)field);
    case STAT_TOTAL_IF_KNOWN:
        return *(const int64_t *)field == COUNT_UNKNOWN ? json_null()
                                                        : json_integer(*(const int64_t *)field);
    case STAT_BY_CAUSE:
        return causes_of(row, field);
    case STAT_BY_QUEUE:
        return queues_of(part, field);
    case STAT_BY_TYPE:
        return types_of(field);
    case STAT_SECONDS:
        return json_real((double)*(const uint64_t *)field / SECOND);
    case STAT_FLAG:
        return json_boolean(*(const bool *)field);
    case STAT_TEXT:
        return json_string(*(const char *const *)field);
    case STAT_GROUP:
        return object_of(row->members, part);
    case STAT_PORTS:
    case STAT_RULES:
    case STAT_SINKS:
        return list_of(row, part);
    }
    return NULL;
}

static json_t *object_of(const struct stat_row rows[], const void *part)
{
    json_t *object = must(json_object());
    for (const struct stat_row *row = rows; row->key; row++)
        json_put(object, row->key, value_of(row, part));
    return object;
}

json_t *stats_json(const struct stats *stats)
{
    return object_of(stat_rows, stats);
}
