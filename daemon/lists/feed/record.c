#include "lists/feed/record.h"

#include <ctype.h>
#include <stdlib.h>

#include "lists/feed/validity.h"

#define NAME_MOST_BYTES 24

/* Of two for one field and kind, the earlier is the better. */
static const struct column columns[] = {
    {"ioc_value", FIELD_VALUE, ENTRY_ANY},
    {"indicator", FIELD_VALUE, ENTRY_ANY},
    {"ioc", FIELD_VALUE, ENTRY_ANY},
    {"value", FIELD_VALUE, ENTRY_ANY},
    {"ja3_md5", FIELD_VALUE, ENTRY_JA3},
    {"ja3", FIELD_VALUE, ENTRY_JA3},
    {"ja4", FIELD_VALUE, ENTRY_JA4},
    {"url", FIELD_VALUE, ENTRY_URL},
    {"sha256_hash", FIELD_VALUE, ENTRY_FILE_HASH},
    {"md5_hash", FIELD_VALUE, ENTRY_FILE_HASH},
    {"sha1", FIELD_VALUE, ENTRY_CERTIFICATE},
    {"dst_ip", FIELD_VALUE, ENTRY_ADDRESS},
    {"dstip", FIELD_VALUE, ENTRY_ADDRESS},
    {"ip_address", FIELD_VALUE, ENTRY_ADDRESS},
    {"cidr", FIELD_VALUE, ENTRY_ADDRESS},
    {"domain", FIELD_VALUE, ENTRY_DOMAIN},
    {"ip", FIELD_VALUE, ENTRY_ADDRESS},
    {"hostname", FIELD_VALUE, ENTRY_DOMAIN},
    {"address", FIELD_VALUE, ENTRY_ADDRESS},
    {"ip_prefix", FIELD_VALUE, ENTRY_ADDRESS},
    {"ipv6_prefix", FIELD_VALUE, ENTRY_ADDRESS},
    {"ipv4prefix", FIELD_VALUE, ENTRY_ADDRESS},
    {"ipv6prefix", FIELD_VALUE, ENTRY_ADDRESS},
    {"start", FIELD_VALUE, ENTRY_ADDRESS},
    {"end", .field = FIELD_END},
    {"netmask", .field = FIELD_PREFIX},
    {"prefix", .field = FIELD_PREFIX},
    {"prefix_length", .field = FIELD_PREFIX},
    {"dst_port", .field = FIELD_PORT},
    {"dstport", .field = FIELD_PORT},
    {"port", .field = FIELD_PORT},
    {"ioc_type", .field = FIELD_TYPE},
    {"indicator_type", .field = FIELD_TYPE},
    {"type", .field = FIELD_TYPE},
    {"to_ids", .field = FIELD_TO_IDS},
    {"is_active", .field = FIELD_TO_IDS},
    {"revoked", .field = FIELD_WITHDRAWN},
    {"deleted", .field = FIELD_WITHDRAWN},
    {"meta.remove", .field = FIELD_WITHDRAWN},
    {"meta.whitelist", .field = FIELD_WITHDRAWN},
    {"valid_until", .field = FIELD_VALID_UNTIL},
    {"expiration", .field = FIELD_EXPIRATION},
    {"malware_printable", .field = CONTEXT_MALWARE},
    {"malware", .field = CONTEXT_MALWARE},
    {"malware_family", .field = CONTEXT_MALWARE},
    {"family", .field = CONTEXT_MALWARE},
    {"signature", .field = CONTEXT_MALWARE},
    {"listingreason", .field = CONTEXT_MALWARE},
    {"description", .field = CONTEXT_DESCRIPTION},
    {"meta.desc", .field = CONTEXT_DESCRIPTION},
    {"comment", .field = CONTEXT_DESCRIPTION},
    {"threat_type", .field = CONTEXT_DESCRIPTION},
    {"threat", .field = CONTEXT_DESCRIPTION},
    {"sblid", .field = CONTEXT_DESCRIPTION},
    {"confidence_level", .field = CONTEXT_CONFIDENCE},
    {"confidence", .field = CONTEXT_CONFIDENCE},
    {"meta.cif_confidence", .field = CONTEXT_CONFIDENCE},
};

/* As ThreatFox, Zeek, MISP, OTX and others call them, with only the letters and digits. Any other
 * is of a kind that no packet shows. */
static const struct {
    const char *name;
    unsigned kind;
} types[] = {
    {"domain", ENTRY_DOMAIN},
    {"hostname", ENTRY_DOMAIN},
    {"host", ENTRY_DOMAIN},
    {"fqdn", ENTRY_DOMAIN},
    {"domainname", ENTRY_DOMAIN},
    {"ipport", ENTRY_ENDPOINT},
    {"url", ENTRY_URL},
    {"uri", ENTRY_URL},
    {"ip", ENTRY_ADDRESS},
    {"addr", ENTRY_ADDRESS},
    {"subnet", ENTRY_ADDRESS},
    {"ipdst", ENTRY_ADDRESS},
    {"ipsrc", ENTRY_ADDRESS},
    {"ipv4", ENTRY_ADDRESS},
    {"ipv6", ENTRY_ADDRESS},
    {"cidr", ENTRY_ADDRESS},
    {"ipaddress", ENTRY_ADDRESS},
    {"ipv4addr", ENTRY_ADDRESS},
    {"ipv6addr", ENTRY_ADDRESS},
    {"ipv4address", ENTRY_ADDRESS},
    {"ipv6address", ENTRY_ADDRESS},
    {"ja3", ENTRY_JA3},
    {"ja3fingerprintmd5", ENTRY_JA3},
    {"ja4", ENTRY_JA4},
    {"ja4fingerprint", ENTRY_JA4},
    {"certhash", ENTRY_CERTIFICATE},
    {"x509fingerprintsha1", ENTRY_CERTIFICATE},
};

const struct column *column_find(struct span name)
{
    char plain[NAME_MOST_BYTES];
    name = span_trim(name, "# \t\"");
    if (name.size > sizeof plain)
        return NULL;
    for (size_t i = 0; i < name.size; i++)
        plain[i] = (char)(name.at[i] == ' ' || name.at[i] == '-' ? '_' : name.at[i]);
    name.at = plain;
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        if (span_is(name, columns[i].name))
            return &columns[i];
    return NULL;
}

static unsigned kind_of_type(struct span type)
{
    if (span_starts(type, "Intel::"))
        type = (struct span){type.at + sizeof "Intel::" - 1, type.size - (sizeof "Intel::" - 1)};
    char letters[NAME_MOST_BYTES];
    struct span plain = {letters, 0};
    for (size_t i = 0; i < type.size && plain.size < sizeof letters; i++)
        if (!is_one_of(type.at[i], " -_:"))
            letters[plain.size++] = type.at[i];
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (span_is(plain, types[i].name))
            return types[i].kind;
    bool is_hash = span_ends(type, "hash") || span_starts(type, "filehash") ||
                   span_ends(type, "md5") || span_starts(type, "sha");
    return is_hash ? ENTRY_FILE_HASH : ENTRY_OTHER;
}

/* A spreadsheet may have made a number of it, with a fraction. */
static bool is_false(struct span text)
{
    return text.size && (!span_trim(text, "0.,").size || span_is(text, "false") ||
                         span_is(text, "f") || span_is(text, "no") || span_is(text, "n"));
}

static bool is_true(struct span text)
{
    return text.size && !is_false(text) && is_one_of(*text.at, "1TtYy");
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
    static const char *const blanks[] = {"n/a", "null", "unknown", "0.0.0.0", "127.0.0.1"};
    uint8_t key[ENTRY_KEY_MAX_BYTES];
    bool is = value->text.size && value->column->kind != ENTRY_ANY;
    for (size_t i = 0; i < COUNT_OF(blanks); i++)
        is &= !span_is(value->text, blanks[i]);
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

/* An address, a sign, and the range's end or the prefix. */
static int add_range(struct feed *feed, const struct record_value *first, char sign,
                     struct span rest, const struct context *context)
{
    char *text = text_format("%.*s%c%.*s", (int)first->text.size, first->text.at, sign,
                             (int)rest.size, rest.at);
    int result = feed_add_exactly(feed, span_of(text), first->number, ENTRY_ADDRESS, context);
    free(text);
    return result;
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
        return feed_add_endpoint(feed, text, second, number, context);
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
    /* Beside a column that names its kind, a type is that of the threat. */
    if (kind == ENTRY_ANY && fields[FIELD_TYPE].size)
        return add_typed(feed, text, fields[FIELD_TYPE], value->number, context);
    if (kind == ENTRY_ADDRESS && fields[FIELD_PORT].size)
        return feed_add_endpoint(feed, text, fields[FIELD_PORT], value->number, context);
    if (fields[FIELD_END].size && is_called(value, "start"))
        return add_range(feed, value, '-', fields[FIELD_END], context);
    struct span prefix = span_trim(fields[FIELD_PREFIX], "/");
    if (kind == ENTRY_ADDRESS && prefix.size && !span_has(text, "/") && !span_has(prefix, "/"))
        return add_range(feed, value, span_has(prefix, ".") ? ' ' : '/', prefix, context);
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

/* Returns 1 if the feed does not want the record matched, or no longer does. */
static int is_retired(struct feed *feed, const struct record *record)
{
    int retired = record->is_withdrawn;
    for (unsigned field = FIELD_VALID_UNTIL; !retired && field <= FIELD_EXPIRATION; field++) {
        struct span expiry = record->fields[field];
        if (expiry.size && isdigit((unsigned char)*expiry.at) && !is_false(expiry))
            retired = feed_has_expired(feed, expiry, record->values[0].number);
    }
    return retired;
}

int record_add(struct feed *feed, const struct record *record)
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
        if (chosen >> i & 1 && add_value(feed, record, &record->values[i]))
            return -1;
    return 0;
}
