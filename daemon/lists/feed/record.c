#include "lists/feed/record.h"

#include <ctype.h>
#include <stdlib.h>

#include "lists/feed/validity.h"

#define PORT_GAPS " ,;|[]\""

/* A spreadsheet may have made a number of it, with a fraction. */
static bool is_false(struct span text)
{
    return text.size && (!span_trim(text, "0.,").size || span_is(text, "false") ||
                         span_is(text, "f") || span_is(text, "no") || span_is(text, "n"));
}

static bool is_true(struct span text)
{
    return span_is(text, "true") || span_is(text, "t") || span_is(text, "yes") ||
           span_is(text, "y") || (span_starts(text, "1") && span_trim(text, "0.,").size == 1);
}

static bool is_blank(struct span text)
{
    return !text.size || span_is(text, "n/a") || span_is(text, "null") || span_is(text, "unknown");
}

bool record_wants(const struct record *record, const struct column *column)
{
    /* Any of these may retire it. */
    if (column && column->field >= FIELD_TO_IDS)
        return column->field < FIELD_VALID_UNTIL || !record->fields[column->field].size;
    return column && (!record->columns[column->field] || column < record->columns[column->field]);
}

void record_put(struct record *record, const struct column *column, struct span text,
                uint32_t number)
{
    record->cell_count++;
    if (!record_wants(record, column))
        return;
    /* A spreadsheet keeps the quotes of a cell that has a space before them. */
    text = span_trim(text, span_starts(span_trim(text, " "), "\"") ? " \t\"" : " \t");
    if (span_is(text, "None") || span_is(text, "-"))
        text.size = 0;
    if (column->field == FIELD_TO_IDS || column->field == FIELD_WITHDRAWN) {
        record->is_withdrawn |= column->field == FIELD_TO_IDS ? is_false(text) : is_true(text);
        if (!is_blank(text) && !is_false(text) && !is_true(text))
            record->unclear = text;
    } else if (column->field != FIELD_VALUE) {
        record->columns[column->field] = column;
        record->fields[column->field] = text;
    } else if (record->value_count < RECORD_VALUES_MOST) {
        record->starts_with_value |= record->cell_count == 1;
        record->values[record->value_count++] = (struct record_value){column, text, number};
    } else {
        record->has_too_many = true;
    }
}

static bool is_called(const struct record_value *value, const char *name)
{
    return strcmp(value->column->name, name) == 0;
}

static const struct record_value *values_end(const struct record *record)
{
    return record->values + record->value_count;
}

bool record_names_indicators(const struct record *record)
{
    bool names = false;
    for (const struct record_value *value = record->values; value < values_end(record); value++)
        names |= !is_called(value, "start") || record->columns[FIELD_END];
    return names;
}

/* A column for indicators of any kind is the only one, and the others describe it. Returns NULL if
 * there is no such column. */
static const struct record_value *find_sole(const struct record *record)
{
    const struct record_value *sole = NULL;
    for (const struct record_value *value = record->values; value < values_end(record); value++)
        if (value->column->kind == ENTRY_ANY && (!sole || value->column < sole->column))
            sole = value;
    /* After a column of one kind, and with no type, "ioc" says what the indicator is of. */
    bool is_remark = sole && is_called(sole, "ioc") && record->starts_with_value &&
                     record->values[0].column->kind != ENTRY_ANY && !record->columns[FIELD_TYPE];
    return is_remark ? NULL : sole;
}

/* One of several cells may have a word for nothing, a sinkhole, or what its name also means. */
static bool is_filled(const struct record *record, const struct record_value *value)
{
    uint8_t key[ENTRY_KEY_MAX_BYTES];
    bool is = !is_blank(value->text) && value->column->kind != ENTRY_ANY &&
              !span_is(value->text, "0.0.0.0") && !span_is(value->text, "127.0.0.1");
    if (is_called(value, "start"))
        is &= record->columns[FIELD_END] != NULL;
    if (is && (is_called(value, "start") || is_called(value, "address")))
        return value->text.size <= LIST_LINE_MAX_BYTES &&
               !entry_parse(value->text, ENTRY_ADDRESS, key, &(uint32_t){0});
    return is;
}

/* Whether the text is the URL's host, with or without a port, or a domain above that host. */
static bool repeats_host(struct span text, struct span url)
{
    uint8_t key[ENTRY_KEY_MAX_BYTES];
    char name[LIST_LINE_MAX_BYTES + 1];
    uint32_t size;
    if (MAX(text.size, url.size) > LIST_LINE_MAX_BYTES || entry_parse(url, ENTRY_URL, key, &size))
        return false;
    struct span host = span_trim(span_cut(&(struct span){(char *)key + 1, size - 1}, "/"), "[]");
    hosts_normalise(text, name);
    char *colon = strrchr(name, ':');
    if (colon && (colon == strchr(name, ':') || colon[-1] == ']'))
        *colon = '\0';
    struct span bare = span_trim(span_of(name), "[].*");
    name[(size_t)(bare.at - name) + bare.size] = '\0';
    return span_ends(host, bare.at) &&
           (host.size == bare.size || host.at[host.size - bare.size - 1] == '.');
}

/* Whether `value` only says more about `other`. Both are filled. */
static bool describes(const struct feed *feed, const struct record *record,
                      const struct record_value *value, const struct record_value *other)
{
    unsigned kind = value->column->kind;
    /* After a server's address and port, this is only what the address resolves back to. */
    if (is_called(value, "hostname") && other < value && other->column->kind == ENTRY_ADDRESS)
        return record->fields[FIELD_PORT].size;
    /* Such as a source beside its destination, or a JA3's text beside its hash. */
    if (kind == other->column->kind)
        return (kind == ENTRY_ADDRESS || kind == ENTRY_JA3) && other->column < value->column;
    return (kind == ENTRY_ADDRESS || kind == ENTRY_DOMAIN) && other->column->kind == ENTRY_URL &&
           feed_wants(feed, ENTRY_URL) && repeats_host(value->text, other->text);
}

static unsigned kind_of_value(const struct record *record, const struct record_value *own)
{
    for (const struct record_value *value = record->values; value < values_end(record); value++)
        if (own->column->kind == ENTRY_CERTIFICATE &&
            (value->column->kind == ENTRY_URL || value->column->kind == ENTRY_FILE_HASH))
            return ENTRY_FILE_HASH;
    return own->column->kind;
}

/* A cell may have several ports. One that says 0 or the like stands for any. */
static int add_with_ports(struct feed *feed, struct span address, struct span ports,
                          uint32_t number, const struct context *context)
{
    ports = span_trim(ports, PORT_GAPS);
    if (is_blank(ports) || span_is(ports, "0") || span_is(ports, "-1") || span_is(ports, "any") ||
        span_is(ports, "*"))
        return feed_add(feed, address, number, ENTRY_ADDRESS, context);
    for (; ports.size; ports = span_trim(ports, PORT_GAPS)) {
        struct span port = span_cut(&ports, PORT_GAPS);
        port.size -= span_ends(port, "/tcp") || span_ends(port, "/udp") ? strlen("/tcp") : 0;
        bool is_range = span_is(span_trim(port, "0123456789"), "-");
        if (is_range ? feed_add(feed, address, number, ENTRY_COMPLEX, NULL)
                     : feed_add_endpoint(feed, address, port, number, context))
            return -1;
    }
    return 0;
}

/* With what other cells say of its range and its ports. */
static int add_address(struct feed *feed, const struct record *record,
                       const struct record_value *value, const struct context *context)
{
    const struct span *fields = record->fields;
    struct span text = value->text;
    bool is_range = fields[FIELD_END].size && is_called(value, "start");
    struct span rest = is_range ? fields[FIELD_END] : span_trim(fields[FIELD_PREFIX], "/");
    char *joined = NULL;
    if (is_range || (!is_blank(rest) && !span_has(text, "/") && !span_has(rest, "/")))
        text = span_of(joined = text_format("%.*s%c%.*s", (int)text.size, text.at,
                                            is_range ? '-' : '/', (int)rest.size, rest.at));
    int result = add_with_ports(feed, text, fields[FIELD_PORT], value->number, context);
    free(joined);
    return result;
}

/* Whether a cell that could hold any kind holds an address that other cells say more about. */
static bool is_narrowed_address(const struct record *record, struct span text)
{
    const struct span *fields = record->fields;
    if (!fields[FIELD_PORT].size && !fields[FIELD_PREFIX].size)
        return false;
    unsigned kind = fields[FIELD_TYPE].size ? kind_of_type(fields[FIELD_TYPE]) : ENTRY_ADDRESS;
    return (kind == ENTRY_ADDRESS || kind == ENTRY_ENDPOINT) && text.size <= LIST_LINE_MAX_BYTES &&
           entry_guess(text) == ENTRY_ADDRESS;
}

/* Some types take in more than a packet shows: any hash of a certificate, and any part of a URL. */
static int add_of_type(struct feed *feed, struct span text, struct span type, uint32_t number,
                       const struct context *context)
{
    unsigned kind = kind_of_type(type);
    unsigned guess =
        kind == ENTRY_CERTIFICATE && text.size <= LIST_LINE_MAX_BYTES ? entry_guess(text) : kind;
    if (kind == ENTRY_OTHER ||
        (guess != kind && (guess == ENTRY_JA3 || guess == ENTRY_FILE_HASH)) ||
        (span_is(type, "uri") && !span_has(text, "//")))
        return feed_add_other(feed, type, number);
    return feed_add(feed, text, number, kind, context);
}

/* MISP joins two types with a bar, and their values likewise. */
static int add_typed(struct feed *feed, struct span text, struct span type, uint32_t number,
                     const struct context *context)
{
    struct span second_type = type;
    type = span_cut(&second_type, "|");
    if (!second_type.size)
        return add_of_type(feed, text, type, number, context);
    unsigned kind = kind_of_type(type);
    struct span second = text;
    text = span_cut(&second, "|");
    if (span_is(second_type, "port") && kind == ENTRY_ADDRESS)
        return add_with_ports(feed, text, second, number, context);
    if (span_is(second_type, "port"))
        return feed_add(feed, text, number, kind, context);
    return (kind < ENTRY_KINDS && feed_add(feed, text, number, kind, context)) ||
                   add_of_type(feed, second, second_type, number, context)
               ? -1
               : 0;
}

static int add_value(struct feed *feed, const struct record *record,
                     const struct record_value *value)
{
    const struct span *fields = record->fields;
    struct span text = value->text;
    unsigned kind = kind_of_value(record, value);
    struct context given;
    const struct context *context = NULL;
    for (int i = 0; i < CONTEXT_FIELDS; i++)
        if ((given.fields[i] = fields[i]).size)
            context = &given;
    if (kind == ENTRY_ADDRESS || (kind == ENTRY_ANY && is_narrowed_address(record, text)))
        return add_address(feed, record, value, context);
    /* Beside a column that names its kind, a type is that of the threat. */
    if (kind == ENTRY_ANY && fields[FIELD_TYPE].size)
        return add_typed(feed, text, fields[FIELD_TYPE], value->number, context);
    return feed_add(feed, text, value->number, kind, context);
}

/* Returns a bit for each value that is an indicator. */
static unsigned choose_values(const struct feed *feed, const struct record *record)
{
    const struct record_value *values = record->values;
    const struct record_value *sole = record->value_count == 1 ? values : find_sole(record);
    if (sole)
        return sole->text.size ? 1u << (sole - values) : 0;
    unsigned filled = 0;
    for (unsigned i = 0; i < record->value_count; i++)
        filled |= is_filled(record, &values[i]) ? 1u << i : 0;
    unsigned chosen = filled;
    for (unsigned i = 0; i < record->value_count; i++)
        for (unsigned other = 0; other < record->value_count; other++)
            if (filled >> i & filled >> other & 1 &&
                describes(feed, record, &values[i], &values[other]))
                chosen &= ~(1u << i);
    return chosen;
}

/* It may also be a word or a negative number for never. */
static bool may_be_time(struct span text)
{
    bool has_digit = false;
    for (size_t i = 0; i < text.size; i++)
        has_digit |= isdigit((unsigned char)text.at[i]) != 0;
    return has_digit && *text.at != '-' && !is_false(text);
}

/* Returns 1 if the feed does not want the record matched, or no longer does. */
static int is_retired(struct feed *feed, const struct record *record)
{
    int retired = record->is_withdrawn;
    if (!retired && record->unclear.size)
        return feed_refuse(feed, record->values[0].number, record->unclear,
                           "is neither true nor false, in a column that says whether the entry "
                           "holds; write 1 or 0");
    for (unsigned field = FIELD_VALID_UNTIL; !retired && field <= FIELD_EXPIRATION; field++) {
        struct span expiry = record->fields[field];
        if (may_be_time(expiry))
            retired = feed_has_expired(feed, expiry, record->values[0].number);
    }
    return retired;
}

int record_add_some(struct feed *feed, const struct record *record, unsigned wanted)
{
    uint32_t number = record->values[0].number;
    int retired = is_retired(feed, record);
    if (retired)
        return retired < 0 ? -1
                           : feed_add(feed, record->values[0].text, number, ENTRY_RETIRED, NULL);
    if (record->has_too_many)
        return fail_usage(feed->error,
                          "%s:%u: the entry has more than the limit of %d columns of indicators",
                          feed->text->path, number, RECORD_VALUES_MOST);
    unsigned chosen = choose_values(feed, record);
    struct span type = record->fields[FIELD_TYPE];
    /* A comment or a file's name may well be "-". */
    if (!chosen && record->values[0].column->kind == ENTRY_ANY && type.size &&
        !span_has(type, "|") && kind_of_type(type) == ENTRY_OTHER)
        return feed_add_other(feed, type, number);
    if (!chosen)
        return fail_usage(feed->error, "%s:%u: the entry has no indicator", feed->text->path,
                          number);
    for (unsigned i = 0; i < record->value_count; i++)
        if ((chosen & wanted) >> i & 1 && add_value(feed, record, &record->values[i]))
            return -1;
    return 0;
}

int record_add(struct feed *feed, const struct record *record)
{
    return record_add_some(feed, record, ~0u);
}
