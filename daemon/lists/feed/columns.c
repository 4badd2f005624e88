#include "lists/feed/columns.h"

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

unsigned kind_of_type(struct span type)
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
