/* How addresses, prefixes and ranges are spelt, alone or in columns. */
#include <stdlib.h>
#include <string.h>

#include "lists/hosts.h"

#define NOT_AN_ENTRY "is not an address, a prefix or a range, such as 192.0.2.1 or 192.0.2.0/24"
#define MORE_THAN_ONE "has more than an address; give one entry a line"
#define COLUMN_GAPS " ,;"
#define DIGITS "0123456789"
#define PREFIX_BITS_LEAST 8 /* that a bare number could be meant for */

const char *hosts_blame_address(const char *text, const char *usual)
{
    const char *end = text + strspn(text, DIGITS ".");
    if (*end > ':' || !memchr(text, '.', (size_t)(end - text)))
        return usual;
    for (const char *at = text; at < end; at++)
        if (*at == '0' && (at == text || !strchr(DIGITS, at[-1])) && at[1] && strchr(DIGITS, at[1]))
            return "has a number with a leading zero, which some programs read as octal and "
                   "others as decimal; write it without";
    return usual;
}

static const char *check_names(struct address address, char *names)
{
    if (hosts_file_blocks(address, names))
        return "is a line of a blocklist in hosts form, whose address means nothing; give this "
               "list as domains, not as addresses";
    for (char *word; (word = hosts_next_word(&names));)
        if (!hosts_file_owns(word) && hosts_check_name(&word))
            return MORE_THAN_ONE;
    return NULL;
}

static void widen(struct address_range *range, address_value host_bits)
{
    range->first &= ~host_bits;
    range->last |= host_bits;
}

static bool take_netmask(struct address_range *range, struct address mask)
{
    address_value host_bits = ~mask.value & address_ones(mask.bits);
    bool is_mask = mask.bits == range->bits && mask.value >> (mask.bits - 8) == 255 &&
                   !(host_bits & (host_bits + 1));
    if (is_mask)
        widen(range, host_bits);
    return is_mask;
}

static const char *take_last(struct address_range *range, struct address last)
{
    range->last = last.value;
    return last.bits != range->bits    ? NOT_AN_ENTRY
           : last.value < range->first ? "is a range that ends before it starts"
                                       : NULL;
}

bool hosts_has_columns(const char *rest)
{
    size_t size = strcspn(rest, COLUMN_GAPS);
    return strspn(rest, DIGITS ".") == size ||
           hosts_parse_address(rest, size, &(struct address){0});
}

/* A count, as IPsum has; a netmask; or a range's end and then its prefix length, as DShield has. */
static const char *parse_columns(const char *rest, struct address_range *range)
{
    size_t size = strcspn(rest, COLUMN_GAPS);
    const char *third = rest + size + strspn(rest + size, COLUMN_GAPS);
    struct address second;
    if (size && strspn(rest, DIGITS) == size) {
        unsigned long number = strtoul(rest, NULL, 10);
        return number >= PREFIX_BITS_LEAST && number < range->bits &&
                       !(range->first & address_ones(range->bits - (unsigned)number))
                   ? "has a number that may be a prefix length or a count; write a prefix with "
                     "a slash, and give one entry a line"
                   : NULL;
    }
    if (!hosts_parse_address(rest, size, &second))
        return hosts_blame_address(rest, NOT_AN_ENTRY);
    if (take_netmask(range, second))
        return NULL;
    return *third && strspn(third, DIGITS) == strcspn(third, COLUMN_GAPS) ? take_last(range, second)
                                                                          : MORE_THAN_ONE;
}

const char *hosts_parse_range(char *text, struct address_range *range)
{
    struct address first;
    struct address second;
    char *names = hosts_file_names(text, &first);
    size_t size = strcspn(text, COLUMN_GAPS "-/");
    if (!names && !hosts_parse_address(text, size, &first))
        return hosts_blame_address(text, NOT_AN_ENTRY);
    *range = (struct address_range){first.value, first.value, first.bits};
    if (names && !hosts_has_columns(names))
        return check_names(first, names);
    const char *sign = text + size + strspn(text + size, COLUMN_GAPS);
    if (!*sign)
        return NULL;
    if (!strchr("-/", *sign))
        return parse_columns(sign, range);
    const char *rest = sign + 1 + strspn(sign + 1, " ");
    bool is_address = hosts_parse_address(rest, strlen(rest), &second);
    if (*sign == '-')
        return is_address ? take_last(range, second) : hosts_blame_address(rest, NOT_AN_ENTRY);
    if (is_address && take_netmask(range, second))
        return NULL;
    unsigned long length = strtoul(rest, NULL, 10);
    if (!*rest || rest[strspn(rest, DIGITS)] || length > first.bits)
        return "has no such prefix length";
    widen(range, address_ones(first.bits - (unsigned)length));
    return NULL;
}
