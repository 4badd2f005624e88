#include "lists/feed/record.h"

#include <stdlib.h>

#define NAME_MOST_BYTES 24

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
    {"malware_printable", .field = CONTEXT_MALWARE},
    {"malware", .field = CONTEXT_MALWARE},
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

/* As ThreatFox, Zeek, MISP and OTX call them. Any other is of a kind that no packet shows. */
static const struct {
    const char *name;
    unsigned kind;
} types[] = {
    {"domain", ENTRY_DOMAIN},
    {"hostname", ENTRY_DOMAIN},
    {"fqdn", ENTRY_DOMAIN},
    {"ip:port", ENTRY_ENDPOINT},
    {"url", ENTRY_URL},
    {"addr", ENTRY_ADDRESS},
    {"subnet", ENTRY_ADDRESS},
    {"ip", ENTRY_ADDRESS},
    {"ip-dst", ENTRY_ADDRESS},
    {"ip-src", ENTRY_ADDRESS},
    {"ipv4", ENTRY_ADDRESS},
    {"ipv6", ENTRY_ADDRESS},
    {"cidr", ENTRY_ADDRESS},
    {"ip address", ENTRY_ADDRESS},
    {"ipv4-addr", ENTRY_ADDRESS},
    {"ipv6-addr", ENTRY_ADDRESS},
    {"domain name", ENTRY_DOMAIN},
    {"domain-name", ENTRY_DOMAIN},
    {"ja3", ENTRY_JA3},
    {"ja3-fingerprint-md5", ENTRY_JA3},
    {"ja4", ENTRY_JA4},
    {"ja4-fingerprint", ENTRY_JA4},
    {"cert_hash", ENTRY_CERTIFICATE},
    {"x509-fingerprint-sha1", ENTRY_CERTIFICATE},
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
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (span_is(type, types[i].name))
            return types[i].kind;
    bool is_hash = span_ends(type, "hash") || span_starts(type, "filehash") ||
                   span_ends(type, "md5") || span_starts(type, "sha");
    return is_hash ? ENTRY_FILE_HASH : ENTRY_OTHER;
}

/* An address, a sign, and the range's end or the prefix. */
static int add_range(struct feed *feed, const struct record *record, char sign, struct span rest,
                     const struct context *context)
{
    struct span first = record->fields[FIELD_VALUE];
    char *text =
        text_format("%.*s%c%.*s", (int)first.size, first.at, sign, (int)rest.size, rest.at);
    int result = feed_add_exactly(feed, span_of(text), record->number, ENTRY_ADDRESS, context);
    free(text);
    return result;
}

/* MISP joins two types with a bar, and their values likewise. */
static int add_typed(struct feed *feed, const struct record *record, const struct context *context)
{
    struct span value = record->fields[FIELD_VALUE];
    struct span second_type = record->fields[FIELD_TYPE];
    unsigned kind = kind_of_type(span_cut(&second_type, "|"));
    if (!second_type.size)
        return feed_add(feed, value, record->number, kind, context);
    struct span second = value;
    value = span_cut(&second, "|");
    if (span_is(second_type, "port") && kind == ENTRY_ADDRESS)
        return feed_add_endpoint(feed, value, second, record->number, context);
    if (span_is(second_type, "port"))
        return feed_add(feed, value, record->number, kind, context);
    return (kind < ENTRY_KINDS && feed_add(feed, value, record->number, kind, context)) ||
                   feed_add(feed, second, record->number, kind_of_type(second_type), context)
               ? -1
               : 0;
}

int record_add(struct feed *feed, struct record record)
{
    struct span *fields = record.fields;
    struct context given;
    const struct context *context = NULL;
    for (int i = 0; i < FIELDS; i++) {
        /* A spreadsheet keeps the quotes of a cell that has a space before them. */
        fields[i] =
            span_trim(fields[i], span_starts(span_trim(fields[i], " "), "\"") ? " \t\"" : " \t");
        if (span_is(fields[i], "None") || span_is(fields[i], "-"))
            fields[i].size = 0;
        if (i < CONTEXT_FIELDS && (given.fields[i] = fields[i]).size)
            context = &given;
    }
    struct span value = fields[FIELD_VALUE];
    if (span_is(fields[FIELD_TO_IDS], "false") || span_is(fields[FIELD_TO_IDS], "0"))
        return feed_add(feed, value, record.number, ENTRY_RETIRED, NULL);
    if (!value.size)
        return fail_usage(feed->error, "%s:%u: the entry has no indicator", feed->text->path,
                          record.number);
    /* Beside a column that names its kind, a type is that of the threat. */
    if (record.kind == ENTRY_ANY && fields[FIELD_TYPE].size)
        return add_typed(feed, &record, context);
    if (record.kind == ENTRY_ADDRESS && fields[FIELD_PORT].size)
        return feed_add_endpoint(feed, value, fields[FIELD_PORT], record.number, context);
    if (record.kind == ENTRY_ADDRESS && fields[FIELD_END].size)
        return add_range(feed, &record, '-', fields[FIELD_END], context);
    struct span prefix = span_trim(fields[FIELD_PREFIX], "/");
    if (record.kind == ENTRY_ADDRESS && prefix.size && !span_has(value, "/") &&
        !span_has(prefix, "/"))
        return add_range(feed, &record, span_has(prefix, ".") ? ' ' : '/', prefix, context);
    return feed_add(feed, value, record.number, record.kind, context);
}
