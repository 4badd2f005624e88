#include "lists/feed/entry.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define HEX_DIGITS "0123456789abcdef"
#define SCHEME_BYTES "abcdefghijklmnopqrstuvwxyz0123456789+"
#define JA3_BYTES 32
#define SHA1_BYTES 40
#define JA4_PREFIX_BYTES 10
#define JA4_HASH_BYTES 12

static bool is_ja4(const char *text)
{
    const char *hashes = text + JA4_PREFIX_BYTES;
    return strlen(text) == JA4_PREFIX_BYTES + 2 * (1 + JA4_HASH_BYTES) && strchr("tqd", *text) &&
           strchr("di", text[3]) && strspn(text + 4, "0123456789") >= 4 && hashes[0] == '_' &&
           strspn(hashes + 1, HEX_DIGITS) == JA4_HASH_BYTES && hashes[1 + JA4_HASH_BYTES] == '_' &&
           strspn(hashes + 2 + JA4_HASH_BYTES, HEX_DIGITS) == JA4_HASH_BYTES;
}

/* The other JA4+ methods end in such a hash too. */
static bool is_like_ja4(const char *text)
{
    const char *last = strrchr(text, '_');
    return last && !strchr(text, '.') && strlen(last + 1) == JA4_HASH_BYTES &&
           strspn(last + 1, HEX_DIGITS) == JA4_HASH_BYTES;
}

/* A certificate's hash may have a colon after each byte. Returns how many digits it has, or 0. */
static size_t count_digits(const char *text)
{
    size_t size = strlen(text);
    bool has_colons = size == SHA1_BYTES / 2 * 3 - 1;
    for (size_t i = 0; i < size; i++)
        if (has_colons && i % 3 == 2 ? text[i] != ':' : !strchr(HEX_DIGITS, text[i]))
            return 0;
    return has_colons ? SHA1_BYTES : size;
}

/* Where the port of "address:port", "[address]:port" or MISP's "address|port" starts, or NULL. */
static const char *port_in(const char *text)
{
    const char *bar = strchr(text, '|');
    if (bar && hosts_parse_address(text, (size_t)(bar - text), &(struct address){0}))
        return bar + 1;
    const char *colon = strrchr(text, ':');
    bool is_ipv4 =
        colon && strspn(text, "0123456789.") == (size_t)(colon - text) && strchr(text, '.');
    return is_ipv4 || (colon && *text == '[' && colon[-1] == ']') ? colon + 1 : NULL;
}

unsigned entry_guess(struct span text)
{
    char plain[LIST_LINE_MAX_BYTES + 1];
    hosts_normalise(text, plain);
    size_t word = strcspn(plain, " ,;/-%");
    const char *slash = plain + strcspn(plain, " /");
    size_t digits = count_digits(plain);
    if (*slash == '/' && slash > plain && slash[-1] == ':' && slash[1] == '/')
        return *plain == 'h' || plain + strspn(plain, SCHEME_BYTES) != slash - 1 ? ENTRY_URL
                                                                                 : ENTRY_OTHER;
    if (digits == JA3_BYTES || digits == SHA1_BYTES)
        return digits == JA3_BYTES ? ENTRY_JA3 : ENTRY_CERTIFICATE;
    if (digits == 56 || digits == 64 || digits == 96 || digits == 128)
        return ENTRY_FILE_HASH;
    if (is_like_ja4(plain))
        return is_ja4(plain) ? ENTRY_JA4 : ENTRY_OTHER;
    bool is_numeric = strspn(plain, "0123456789.") == word && !strpbrk(plain + word, "abcdef");
    bool is_address = hosts_parse_address(plain, word, &(struct address){0}) &&
                      (plain[word] != '-' || !isalpha((unsigned char)plain[strlen(plain) - 1]) ||
                       strchr(plain, ':'));
    if (*slash == '/' &&
        (!(is_address || is_numeric) || slash[1 + strspn(slash + 1, " 0123456789.-")]))
        return ENTRY_URL;
    if (is_address)
        return ENTRY_ADDRESS;
    if (port_in(plain))
        return ENTRY_ENDPOINT;
    if (strchr(plain, '@') && strchr(plain, '.') && !strpbrk(plain, " |#"))
        return ENTRY_OTHER;
    bool is_mistyped =
        (is_numeric && isdigit((unsigned char)*plain) && plain[word] != '-') ||
        (strspn(plain, HEX_DIGITS ":.") == word && strchr(plain, ':') != strrchr(plain, ':'));
    return is_mistyped ? ENTRY_ADDRESS : ENTRY_DOMAIN;
}

struct span entry_without_port(struct span domain)
{
    size_t size = domain.size;
    while (size && isdigit((unsigned char)domain.at[size - 1]))
        size--;
    if (size > 1 && size < domain.size && is_one_of(domain.at[size - 1], ":|"))
        domain.size = size - 1;
    return domain;
}

static const char *parse_port(const char *text, uint32_t *port)
{
    unsigned long number = strtoul(text, NULL, 10);
    *port = (uint32_t)number;
    return *text && !text[strspn(text, "0123456789")] && number <= UINT16_MAX ? NULL
                                                                              : "has no such port";
}

static const char *parse_endpoint(const char *text, uint8_t *key, uint32_t *key_size)
{
    const char *port_text = port_in(text);
    struct address address;
    uint32_t port;
    if (!port_text || !hosts_parse_address(text, (size_t)(port_text - text) - 1, &address))
        return hosts_blame_address(text, "is not an address with a port, such as 192.0.2.1:80 or "
                                         "[2001:db8::1]:80");
    const char *complaint = parse_port(port_text, &port);
    for (unsigned shift = address.bits; shift; shift -= 8)
        key[(*key_size)++] = (uint8_t)(address.value >> (shift - 8));
    key[(*key_size)++] = (uint8_t)(port >> 8);
    key[(*key_size)++] = (uint8_t)port;
    return complaint;
}

/* An IPv6 address has many spellings. */
static uint8_t *put_host(uint8_t *to, struct span host)
{
    char text[INET6_ADDRSTRLEN] = "";
    struct in6_addr address;
    if (host.size > 2 && *host.at == '[' && host.at[host.size - 1] == ']' &&
        host.size - 2 < sizeof text)
        memcpy(text, host.at + 1, host.size - 2);
    if (!*text || inet_pton(AF_INET6, text, &address) != 1)
        return mempcpy(to, host.at, host.size);
    *to++ = '[';
    inet_ntop(AF_INET6, &address, text, sizeof text);
    to = mempcpy(to, text, strlen(text));
    *to++ = ']';
    return to;
}

uint32_t entry_url_key(struct span host, struct span target, uint8_t *key)
{
    uint8_t *to = key;
    *to++ = ENTRY_URL;
    to = put_host(to, host);
    if (!target.size || *target.at != '/')
        *to++ = '/';
    for (size_t i = 0; i < target.size && target.at[i] != '#'; i++) {
        const char *at = target.at + i;
        if (*at == '%' && i + 2 < target.size && isxdigit((unsigned char)at[1]) &&
            isxdigit((unsigned char)at[2])) {
            *to++ = (uint8_t)strtoul((char[]){at[1], at[2], '\0'}, NULL, 16);
            i += 2;
        } else {
            *to++ = (uint8_t)*at;
        }
    }
    return (uint32_t)(to - key);
}

/* A client sends a host that is one number, decimal or hexadecimal, as an address with dots. A
 * small number is no host, and may be a year or a status. */
static void spell_out_number(char *host)
{
    bool is_hex = strncmp(host, "0x", 2) == 0;
    const char *digits = host + (is_hex ? 2 : 0);
    struct in_addr address;
    if ((is_hex || *host != '0') && !digits[strspn(digits, is_hex ? HEX_DIGITS : "0123456789")] &&
        inet_aton(host, &address) && ntohl(address.s_addr) >> IN_CLASSA_NSHIFT)
        inet_ntop(AF_INET, &address, host, INET_ADDRSTRLEN);
}

/* A no-break space, one of no width, or a mark of direction, as copying from a page leaves. */
static bool ends_invisibly(struct span text)
{
    static const char *const ends[] = {"\u00a0", "\u200b", "\u200e", "\u202c",
                                       "\u202f", "\u2060", "\ufeff"};
    bool ends_so = false;
    for (size_t i = 0; text.size && text.at[text.size - 1] & 0x80 && i < COUNT_OF(ends); i++)
        ends_so |= span_ends(text, ends[i]);
    return ends_so;
}

/* Its scheme, user and port make no difference. */
static const char *parse_url(struct span text, uint8_t *key, uint32_t *key_size)
{
    char url[LIST_LINE_MAX_BYTES + 1];
    char host[LIST_LINE_MAX_BYTES + 1];
    hosts_refang(text, url);
    if (ends_invisibly(text))
        return "ends in an invisible character; remove it, or write it with % escapes";
    char *start = url + strcspn(url, "/?");
    start = start > url && strncmp(start - 1, "://", 3) == 0 ? start + 2 : url;
    if (start > url && strcspn(url, " ,;\"'`<(") < (size_t)(start - url))
        return "has something before its URL; a table needs a header that names its columns";
    char *target = start + strcspn(start, "/?#");
    char *user_end = memrchr(start, '@', (size_t)(target - start));
    start = user_end ? user_end + 1 : start;
    hosts_normalise((struct span){start, (size_t)(target - start)}, host);
    char *colon = strrchr(host, ':');
    if (colon && !strchr(colon, ']')) {
        if (colon[1] && parse_port(colon + 1, &(uint32_t){0}))
            return "is a URL with no such port";
        *colon = '\0';
    }
    spell_out_number(host);
    struct span bare = span_trim(span_of(host), "[]");
    char *name = host;
    if (!hosts_parse_address(bare.at, bare.size, &(struct address){0})) {
        const char *complaint = hosts_check_name(&name);
        if (complaint && strstr(complaint, "xn--"))
            return complaint;
        if (complaint || *host == '*')
            return hosts_blame_address(host,
                                       "is a URL whose host is neither a domain nor an address");
    }
    *key_size = entry_url_key(span_of(name), span_of(target), key);
    return NULL;
}

static const char *parse_hash(const char *text, size_t digits, uint8_t *key, uint32_t *key_size)
{
    if (count_digits(text) != digits)
        return digits == JA3_BYTES
                   ? "is not a JA3 hash, which has 32 hexadecimal digits"
                   : "is not a certificate's SHA-1, which has 40 hexadecimal digits";
    for (; *text; text++)
        if (*text != ':')
            key[(*key_size)++] = (uint8_t)*text;
    return NULL;
}

const char *entry_parse(struct span text, unsigned kind, uint8_t key[ENTRY_KEY_MAX_BYTES],
                        uint32_t *key_size)
{
    char plain[LIST_LINE_MAX_BYTES + 1];
    char *name = plain;
    key[0] = (uint8_t)kind;
    *key_size = 1;
    if (kind == ENTRY_URL)
        return parse_url(text, key, key_size);
    hosts_normalise(text, plain);
    switch (kind) {
    case ENTRY_ADDRESS:
        return hosts_parse_range(plain, &(struct address_range){0});
    case ENTRY_ENDPOINT:
        return parse_endpoint(plain, key, key_size);
    case ENTRY_JA3:
    case ENTRY_CERTIFICATE:
        return parse_hash(plain, kind == ENTRY_JA3 ? JA3_BYTES : SHA1_BYTES, key, key_size);
    case ENTRY_JA4:
        *key_size += (uint32_t)strlen(plain);
        memcpy(key + 1, plain, *key_size - 1);
        return is_ja4(plain) ? NULL : "is not a JA4, such as t13d1516h2_8daaf6152771_e5627efa2ab1";
    case ENTRY_DOMAIN:
        return hosts_check_name(&name);
    default:
        return NULL;
    }
}
