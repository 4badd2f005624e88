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
/* The suites may have 64 KiB. The extensions, with any one field that is read from them, have as
 * much again. */
#define HELLO_VALUES_MOST 65536
#define FEW_VALUES 128
/* Text is hashed in pieces. Past the first size, there is still room for a value and the commas. */
#define TEXT_FULL_BYTES 512
#define TEXT_BYTES (TEXT_FULL_BYTES + 16)

#define SIXTEEN(high)                                                                              \
    high "0" high "1" high "2" high "3" high "4" high "5" high "6" high "7" high "8" high "9" high \
         "a" high "b" high "c" high "d" high "e" high "f"
static const char byte_digits[] = SIXTEEN("0") SIXTEEN("1") SIXTEEN("2") SIXTEEN("3") SIXTEEN("4")
    SIXTEEN("5") SIXTEEN("6") SIXTEEN("7") SIXTEEN("8") SIXTEEN("9") SIXTEEN("a") SIXTEEN("b")
        SIXTEEN("c") SIXTEEN("d") SIXTEEN("e") SIXTEEN("f");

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

struct values {
    uint16_t *at;
    uint16_t *end;
};

struct client_hello {
    uint32_t version;
    bool has_name;
    struct vector groups, point_formats, signatures, protocol, versions;
    struct values suites, types; /* the second, of its extensions */
    uint16_t *spare;             /* room for any other field's */
};

/* Takes a field whose length has so many bytes. It leaves `from` NULL if that does not fit. */
static inline struct vector take(struct vector *from, uint32_t width)
{
    uint32_t size = from->size < width ? UINT16_MAX
                    : width == 1       ? *from->at
                                       : gpucap_read_16(from->at);
    if (width + size > from->size)
        return *from = (struct vector){0};
    *from = (struct vector){from->at + width + size, from->size - width - size};
    return (struct vector){from->at - size, size};
}

/* Leaves out GREASE, the values that clients make up. Returns where the values then end. */
static inline uint16_t *add_value(uint16_t *to, uint32_t value)
{
    *to = (uint16_t)value;
    return to + (value != ((value & 0xf0) * 0x101 | 0x0a0a));
}

static struct values read_values(struct vector vector, uint16_t *to)
{
    struct values values = {to, to};
    for (uint32_t at = 0; at + 2 <= vector.size; at += 2)
        values.end = add_value(values.end, gpucap_read_16(vector.at + at));
    return values;
}

static uint32_t count_of(struct values values)
{
    return (uint32_t)(values.end - values.at);
}

static void note_extension(struct client_hello *hello, uint32_t type, struct vector content)
{
    switch (type) {
    case EXTENSION_SERVER_NAME:
        hello->has_name = true;
        break;
    case EXTENSION_GROUPS:
        hello->groups = take(&content, 2);
        break;
    case EXTENSION_POINT_FORMATS:
        hello->point_formats = take(&content, 1);
        break;
    case EXTENSION_SIGNATURES:
        hello->signatures = take(&content, 2);
        break;
    case EXTENSION_VERSIONS:
        hello->versions = take(&content, 1);
        break;
    case EXTENSION_ALPN:
        content = take(&content, 2);
        hello->protocol = take(&content, 1);
        break;
    default:
        break;
    }
}

static bool parse(const uint8_t *body, uint32_t size, enum carrier carrier,
                  uint16_t room[HELLO_VALUES_MOST], struct client_hello *hello)
{
    if (size < 2 + 32)
        return false;
    struct vector rest = {body + 2 + 32, size - 2 - 32};
    take(&rest, 1);
    if (carrier == CARRIER_DTLS)
        take(&rest, 1);
    struct values suites = read_values(take(&rest, 2), room);
    *hello = (struct client_hello){gpucap_read_16(body), .suites = suites,
                                   .types = {suites.end, suites.end}, .spare = suites.end};
    take(&rest, 1);
    if (!rest.size)
        return rest.at;
    struct vector extensions = take(&rest, 2);
    while (extensions.size >= 2) {
        uint32_t type = gpucap_read_16(extensions.at);
        hello->spare = hello->types.end = add_value(hello->types.end, type);
        extensions = (struct vector){extensions.at + 2, extensions.size - 2};
        note_extension(hello, type, take(&extensions, 2));
    }
    return extensions.at && !extensions.size;
}

/* Writes 8 bytes, and takes no branch: a hello's numbers are of all sizes. */
static inline char *put_decimal(char *to, uint32_t value)
{
    /* Each 16 bits get two digits' worth, which 103 / 1024 then divides by ten all at once. */
    uint64_t hundreds = value / 100;
    uint64_t top = value / 10000;
    uint64_t pairs = top | (hundreds - 100 * top) << 16 | (value - 100 * hundreds) << 32;
    uint64_t tens = pairs * 103 >> 10 & 0x000f000f000f;
    uint64_t text = tens | (pairs - 10 * tens) << 8;
    unsigned zeros = (unsigned)__builtin_ctzll(text | UINT64_C(1) << 40) / 8;
    text = htole64((text | 0x303030303030) >> 8 * zeros);
    memcpy(to, &text, sizeof text);
    return to + 6 - zeros;
}

/* Writes two digits. */
static inline char *put_hexadecimal(char *to, uint8_t byte)
{
    return mempcpy(to, &byte_digits[2 * (size_t)byte], 2);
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

/* `to` is in `text`. */
static char *add_decimals(struct md5_ctx *md5, char text[TEXT_BYTES], char *to,
                          struct values values)
{
    *to = ',';
    to += values.at == values.end;
    for (const uint16_t *value = values.at; value < values.end; value++) {
        to = put_decimal(to + 1, *value);
        if (to >= text + TEXT_FULL_BYTES) {
            md5_update(md5, (size_t)(to - text), (uint8_t *)text);
            to = text;
        }
        *to = '-';
    }
    return to;
}

static struct fingerprint ja3_of(const struct client_hello *hello)
{
    uint8_t digest[MD5_DIGEST_SIZE];
    char text[TEXT_BYTES];
    struct md5_ctx md5;
    md5_init(&md5);
    char *to = put_decimal(text, hello->version);
    to = add_decimals(&md5, text, to, hello->suites);
    to = add_decimals(&md5, text, to, hello->types);
    to = add_decimals(&md5, text, to, read_values(hello->groups, hello->spare));
    struct values formats = {hello->spare, hello->spare + hello->point_formats.size};
    for (uint32_t i = 0; i < hello->point_formats.size; i++)
        formats.at[i] = hello->point_formats.at[i];
    to = add_decimals(&md5, text, to, formats);
    md5_update(&md5, (size_t)(to - text), (uint8_t *)text);
    md5_digest(&md5, sizeof digest, digest);
    return spell(ENTRY_JA3, digest, sizeof digest);
}

static int compare_values(const void *one, const void *other)
{
    return *(const uint16_t *)one - *(const uint16_t *)other;
}

/* For the few that a hello has, qsort would take longer than the hash. So each value's place is
 * found by counting the smaller ones, for several values at a time. */
static void sort_values(struct values values)
{
    typedef int16_t lanes __attribute__((vector_size(16)));
    enum {
        LANES = sizeof(lanes) / sizeof(int16_t)
    };
    uint32_t count = count_of(values);
    if (count > FEW_VALUES) {
        qsort(values.at, count, sizeof *values.at, compare_values);
        return;
    }
    union {
        lanes groups[FEW_VALUES / LANES + 1];
        int16_t each[FEW_VALUES + LANES];
    } keys, places;
    uint8_t equals[FEW_VALUES];
    keys.groups[count / LANES] = (lanes){0};
    for (uint32_t i = 0; i < count; i++) {
        keys.each[i] = (int16_t)(values.at[i] + INT16_MIN);
        equals[i] = 0;
    }
    for (uint32_t group = 0; group * LANES < count; group++) {
        lanes smaller = {0};
        for (uint32_t i = 0; i < count; i++)
            smaller -= keys.groups[group] > keys.each[i];
        places.groups[group] = smaller;
    }
    for (uint32_t i = 0; i < count; i++)
        values.at[places.each[i] + equals[places.each[i]]++] = (uint16_t)(keys.each[i] - INT16_MIN);
}

static void add_hexadecimals(struct sha256_ctx *sha256, char before, struct values values)
{
    char text[TEXT_BYTES];
    text[0] = before;
    char *to = text + !!before;
    for (const uint16_t *value = values.at; value < values.end; value++) {
        if (to >= text + TEXT_FULL_BYTES) {
            sha256_update(sha256, (size_t)(to - text), (uint8_t *)text);
            to = text;
        }
        to = put_hexadecimal(put_hexadecimal(to, (uint8_t)(*value >> 8)), (uint8_t)*value);
        *to++ = ',';
    }
    if (values.at < values.end)
        sha256_update(sha256, (size_t)(to - 1 - text), (uint8_t *)text);
}

/* Sorts the values. Writes "_" and the hash of those, and of the signatures as they are. */
static char *put_hash(char *to, struct values values, struct values signatures)
{
    uint8_t digest[JA4_HASH_BYTES] = {0};
    struct sha256_ctx sha256;
    sha256_init(&sha256);
    sort_values(values);
    add_hexadecimals(&sha256, 0, values);
    add_hexadecimals(&sha256, '_', signatures);
    if (count_of(values))
        sha256_digest(&sha256, sizeof digest, digest);
    *to++ = '_';
    return put_digest(to, digest, sizeof digest);
}

static const char *version_name(const struct client_hello *hello)
{
    static const struct {
        uint16_t number;
        const char *name;
    } names[] = {{0x0304, "13"}, {0x0303, "12"}, {0x0302, "11"}, {0x0301, "10"}, {0x0300, "s3"},
                 {0x0002, "s2"}, {0xfefc, "d3"}, {0xfefd, "d2"}, {0xfeff, "d1"}};
    struct values versions = read_values(hello->versions, hello->spare);
    uint32_t version = count_of(versions) ? *versions.at : hello->version;
    /* DTLS counts down. */
    for (const uint16_t *each = versions.at; each < versions.end; each++)
        version = version >> 8 == 0xfe ? MIN(version, *each) : MAX(version, *each);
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
    *to++ = (char)(is_text ? fold_byte(first) : byte_digits[2 * (size_t)first]);
    *to++ = (char)(is_text ? fold_byte(last) : byte_digits[2 * (size_t)last + 1]);
    return to;
}

static char *put_count(char *to, uint32_t count)
{
    *to++ = (char)('0' + MIN(count, 99) / 10);
    *to++ = (char)('0' + MIN(count, 99) % 10);
    return to;
}

/* It leaves the hello's values in another order. */
static struct fingerprint ja4_of(const struct client_hello *hello, enum carrier carrier)
{
    struct fingerprint fingerprint = {0, {ENTRY_JA4, (uint8_t)carrier}};
    char *to = mempcpy(fingerprint.key + 2, version_name(hello), 2);
    *to++ = hello->has_name ? 'd' : 'i';
    to = put_count(put_count(to, count_of(hello->suites)), count_of(hello->types));
    to = put_hash(put_protocol(to, hello->protocol), hello->suites, (struct values){0});
    struct values types = {hello->types.at, hello->types.at};
    for (const uint16_t *type = hello->types.at; type < hello->types.end; type++) {
        *types.end = *type;
        types.end += *type != EXTENSION_SERVER_NAME && *type != EXTENSION_ALPN;
    }
    to = put_hash(to, types, read_values(hello->signatures, hello->spare));
    fingerprint.size = (uint32_t)(to - (char *)fingerprint.key);
    return fingerprint;
}

unsigned fingerprint_hello(const uint8_t *body, uint32_t size, enum carrier carrier, uint32_t kinds,
                           struct fingerprint fingerprints[2])
{
    uint16_t room[HELLO_VALUES_MOST];
    struct client_hello hello;
    unsigned count = 0;
    if (!(kinds & FINGERPRINT_KINDS) || !parse(body, size, carrier, room, &hello))
        return 0;
    if (kinds >> ENTRY_JA3 & 1)
        fingerprints[count++] = ja3_of(&hello);
    if (kinds >> ENTRY_JA4 & 1)
        fingerprints[count++] = ja4_of(&hello, carrier);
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
