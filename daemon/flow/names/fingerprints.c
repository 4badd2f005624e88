#include "flow/names/fingerprints.h"

#include <ctype.h>
#include <endian.h>
#include <nettle/md5.h>
#include <nettle/sha1.h>
#include <nettle/sha2.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"

#define JA4_HASH_BYTES 6
#define VALUES_MOST 32768 /* that fit in a field */
#define FEW_VALUES 64
/* Text is hashed in pieces. Past the first size, there is still room for a value and the commas. */
#define TEXT_FULL_BYTES 512
#define TEXT_BYTES (TEXT_FULL_BYTES + 16)

static const char digits[] = "0123456789abcdef";

enum extension_type {
    EXTENSION_SERVER_NAME = 0,
    EXTENSION_GROUPS = 10,
    EXTENSION_POINT_FORMATS = 11,
    EXTENSION_SIGNATURES = 13,
    EXTENSION_ALPN = 16,
    EXTENSION_VERSIONS = 43,
};

struct vector {
    const uint8_t *at;
    uint32_t size;
};

struct client_hello {
    uint32_t version;
    bool has_name;
    struct vector suites, groups, point_formats, signatures, protocol, versions;
    struct vector types; /* of its extensions, as a field would have them */
};

/* Takes a field whose length has so many bytes. It leaves `from` NULL if that does not fit. */
static struct vector take(struct vector *from, uint32_t width)
{
    uint32_t size = from->size < width ? UINT16_MAX
                    : width == 1       ? *from->at
                                       : gpucap_read_16(from->at);
    if (width + size > from->size)
        return *from = (struct vector){0};
    *from = (struct vector){from->at + width + size, from->size - width - size};
    return (struct vector){from->at - size, size};
}

static void note_extension(struct client_hello *hello, uint32_t type, struct vector content)
{
    hello->has_name |= type == EXTENSION_SERVER_NAME;
    if (type == EXTENSION_GROUPS)
        hello->groups = take(&content, 2);
    if (type == EXTENSION_POINT_FORMATS)
        hello->point_formats = take(&content, 1);
    if (type == EXTENSION_SIGNATURES)
        hello->signatures = take(&content, 2);
    if (type == EXTENSION_VERSIONS)
        hello->versions = take(&content, 1);
    if (type == EXTENSION_ALPN) {
        struct vector protocols = take(&content, 2);
        hello->protocol = take(&protocols, 1);
    }
}

static bool parse(const uint8_t *body, uint32_t size, enum carrier carrier, uint8_t *types,
                  struct client_hello *hello)
{
    if (size < 2 + 32)
        return false;
    struct vector rest = {body + 2 + 32, size - 2 - 32};
    *hello = (struct client_hello){gpucap_read_16(body), .types = {types, 0}};
    take(&rest, 1);
    if (carrier == CARRIER_DTLS)
        take(&rest, 1);
    hello->suites = take(&rest, 2);
    take(&rest, 1);
    if (!rest.size)
        return rest.at;
    struct vector extensions = take(&rest, 2);
    while (extensions.size >= 2) {
        memcpy(types + hello->types.size, extensions.at, 2);
        hello->types.size += 2;
        extensions = (struct vector){extensions.at + 2, extensions.size - 2};
        uint32_t type = gpucap_read_16(extensions.at - 2);
        note_extension(hello, type, take(&extensions, 2));
    }
    return extensions.at && !extensions.size;
}

/* Leaves out GREASE, the values that clients make up. Returns how many are left. */
static uint32_t read_values(struct vector vector, uint32_t width, uint16_t values[VALUES_MOST])
{
    uint32_t count = 0;
    for (uint32_t at = 0; at + width <= vector.size; at += width) {
        const uint8_t *value = vector.at + at;
        if (width == 1 || value[0] != value[1] || (value[0] & 15) != 10)
            values[count++] = (uint16_t)(width == 1 ? *value : gpucap_read_16(value));
    }
    return count;
}

/* Writes 8 bytes, and takes no branch: a hello's numbers are of all sizes. */
static char *put_decimal(char *to, uint32_t value)
{
    uint64_t pairs =
        value / 10000 | (uint64_t)(value / 100 % 100) << 16 | (uint64_t)(value % 100) << 32;
    uint64_t tens = pairs * 103 >> 10 & 0x000f000f000f;
    uint64_t text = tens | (pairs - 10 * tens) << 8;
    unsigned zeros = (unsigned)__builtin_ctzll(text | UINT64_C(1) << 40) / 8;
    text = htole64((text | 0x303030303030) >> 8 * zeros);
    memcpy(to, &text, sizeof text);
    return to + 6 - zeros;
}

/* Writes two digits. */
static char *put_hexadecimal(char *to, uint8_t byte)
{
    to[0] = digits[byte >> 4];
    to[1] = digits[byte & 15];
    return to + 2;
}

static char *put_digest(char *to, const uint8_t *digest, size_t size)
{
    for (size_t i = 0; i < size; i++)
        to = put_hexadecimal(to, digest[i]);
    return to;
}

static struct fingerprint spell(unsigned kind, const uint8_t *digest, size_t size)
{
    struct fingerprint fingerprint = {1 + 2 * (uint32_t)size, {(uint8_t)kind}};
    put_digest((char *)fingerprint.key + 1, digest, size);
    return fingerprint;
}

static struct fingerprint ja3_of(const struct client_hello *hello, uint16_t values[VALUES_MOST])
{
    const struct vector lists[] = {hello->suites, hello->types, hello->groups,
                                   hello->point_formats};
    uint8_t digest[MD5_DIGEST_SIZE];
    char text[TEXT_BYTES];
    struct md5_ctx md5;
    md5_init(&md5);
    char *to = put_decimal(text, hello->version);
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        uint32_t count = read_values(lists[list], list + 1 < COUNT_OF(lists) ? 2 : 1, values);
        *to++ = ',';
        for (uint32_t i = 0; i < count; i++) {
            *to = '-';
            to = put_decimal(to + !!i, values[i]);
            if (to >= text + TEXT_FULL_BYTES) {
                md5_update(&md5, (size_t)(to - text), (uint8_t *)text);
                to = text;
            }
        }
    }
    md5_update(&md5, (size_t)(to - text), (uint8_t *)text);
    md5_digest(&md5, sizeof digest, digest);
    return spell(ENTRY_JA3, digest, sizeof digest);
}

static int compare_values(const void *one, const void *other)
{
    return *(const uint16_t *)one - *(const uint16_t *)other;
}

/* For the few that a hello has, qsort would take longer than the hash. */
static void sort_values(uint16_t values[], uint32_t count)
{
    if (count > FEW_VALUES) {
        qsort(values, count, sizeof *values, compare_values);
        return;
    }
    for (uint32_t i = 1; i < count; i++) {
        uint16_t value = values[i];
        uint32_t at = i;
        for (; at && values[at - 1] > value; at--)
            values[at] = values[at - 1];
        values[at] = value;
    }
}

static void add_hexadecimal(struct sha256_ctx *sha256, char before, const uint16_t values[],
                            uint32_t count)
{
    char text[TEXT_BYTES];
    char *to = text;
    for (uint32_t i = 0; i < count; i++, before = ',') {
        *to = before;
        to += !!before;
        to = put_hexadecimal(put_hexadecimal(to, (uint8_t)(values[i] >> 8)), (uint8_t)values[i]);
        if (to >= text + TEXT_FULL_BYTES || i + 1 == count) {
            sha256_update(sha256, (size_t)(to - text), (uint8_t *)text);
            to = text;
        }
    }
}

/* Writes "_" and the hash of the values in order of size, and of the signatures as they are. */
static char *put_hash(char *to, uint16_t values[VALUES_MOST], uint32_t count,
                      struct vector signatures)
{
    uint8_t digest[JA4_HASH_BYTES] = {0};
    struct sha256_ctx sha256;
    sha256_init(&sha256);
    sort_values(values, count);
    add_hexadecimal(&sha256, 0, values, count);
    add_hexadecimal(&sha256, '_', values, read_values(signatures, 2, values));
    if (count)
        sha256_digest(&sha256, sizeof digest, digest);
    *to++ = '_';
    return put_digest(to, digest, sizeof digest);
}

static const char *version_name(const struct client_hello *hello, uint16_t values[VALUES_MOST])
{
    static const struct {
        uint16_t number;
        const char *name;
    } names[] = {{0x0304, "13"}, {0x0303, "12"}, {0x0302, "11"}, {0x0301, "10"}, {0x0300, "s3"},
                 {0x0002, "s2"}, {0xfefc, "d3"}, {0xfefd, "d2"}, {0xfeff, "d1"}};
    uint32_t count = read_values(hello->versions, 2, values);
    uint32_t version = count ? values[0] : hello->version;
    /* DTLS counts down. */
    for (uint32_t i = 1; i < count; i++)
        version = version >> 8 == 0xfe ? MIN(version, values[i]) : MAX(version, values[i]);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i].number == version)
            return names[i].name;
    return "00";
}

static char *put_protocol(char *to, struct vector protocol)
{
    uint8_t first = protocol.size ? protocol.at[0] : '0';
    uint8_t last = protocol.size ? protocol.at[protocol.size - 1] : '0';
    bool is_text = (first | last) < 0x80 && isalnum(first) && isalnum(last);
    *to++ = (char)(is_text ? fold_byte(first) : digits[first >> 4]);
    *to++ = (char)(is_text ? fold_byte(last) : digits[last & 15]);
    return to;
}

static char *put_count(char *to, uint32_t count)
{
    *to++ = (char)('0' + MIN(count, 99) / 10);
    *to++ = (char)('0' + MIN(count, 99) % 10);
    return to;
}

static struct fingerprint ja4_of(const struct client_hello *hello, enum carrier carrier,
                                 uint16_t values[VALUES_MOST])
{
    struct fingerprint fingerprint = {0, {ENTRY_JA4, (uint8_t)carrier}};
    char *to = stpcpy((char *)fingerprint.key + 2, version_name(hello, values));
    *to++ = hello->has_name ? 'd' : 'i';
    uint32_t type_count = read_values(hello->types, 2, values);
    uint32_t count = read_values(hello->suites, 2, values);
    to = put_protocol(put_count(put_count(to, count), type_count), hello->protocol);
    to = put_hash(to, values, count, (struct vector){0});
    read_values(hello->types, 2, values);
    count = 0;
    for (uint32_t i = 0; i < type_count; i++)
        if (values[i] != EXTENSION_SERVER_NAME && values[i] != EXTENSION_ALPN)
            values[count++] = values[i];
    to = put_hash(to, values, count, hello->signatures);
    fingerprint.size = (uint32_t)(to - (char *)fingerprint.key);
    return fingerprint;
}

unsigned fingerprint_hello(const uint8_t *body, uint32_t size, enum carrier carrier, uint32_t kinds,
                           struct fingerprint fingerprints[2])
{
    uint8_t types[VALUES_MOST + 2];
    uint16_t values[VALUES_MOST];
    struct client_hello hello;
    unsigned count = 0;
    if (!(kinds & FINGERPRINT_KINDS) || !parse(body, size, carrier, types, &hello))
        return 0;
    if (kinds >> ENTRY_JA3 & 1)
        fingerprints[count++] = ja3_of(&hello, values);
    if (kinds >> ENTRY_JA4 & 1)
        fingerprints[count++] = ja4_of(&hello, carrier, values);
    return count;
}

struct fingerprint fingerprint_certificate(const uint8_t *certificate, uint32_t size)
{
    uint8_t digest[SHA1_DIGEST_SIZE];
    struct sha1_ctx sha1;
    sha1_init(&sha1);
    sha1_update(&sha1, size, certificate);
    sha1_digest(&sha1, sizeof digest, digest);
    return spell(ENTRY_CERTIFICATE, digest, sizeof digest);
}
