#include "address_search.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <gpucap/parse.h>

#include "block/packet.h"
#include "lists/read.h"

#define IPV4_BYTES 4
#define IPV6_BYTES 16
#define IPV4_SOURCE_AT 12
#define IPV6_SOURCE_AT 8

/* memcmp puts these in order, with IPv4 first. */
struct key {
    uint8_t size;
    uint8_t bytes[IPV6_BYTES];
};

struct key_range {
    struct key first;
    struct key last;
};

static int compare_keys(const void *one, const void *other)
{
    return memcmp(one, other, sizeof(struct key));
}

static int compare_with_range(const void *key, const void *item)
{
    const struct key_range *range = item;
    return compare_keys(key, &range->first) < 0 ? -1 : compare_keys(key, &range->last) > 0;
}

static bool parse_key(const char *text, struct key *key)
{
    *key = (struct key){.size = strchr(text, ':') ? IPV6_BYTES : IPV4_BYTES};
    return inet_pton(key->size == IPV6_BYTES ? AF_INET6 : AF_INET, text, key->bytes) == 1;
}

/* An address with or without host names after it, a prefix, or a range. */
static bool parse_range(const char *text, struct key_range *range)
{
    char first[64] = "";
    char sign[2] = "";
    char rest[64] = "";
    if (sscanf(text, "%63[^ \t/-] %1[/-] %63s", first, sign, rest) < 1 ||
        !parse_key(first, &range->first))
        return false;
    if (*sign == '-')
        return parse_key(rest, &range->last);
    range->last = range->first;
    for (size_t bit = strtoul(rest, NULL, 10); *sign && bit < 8u * range->first.size; bit++) {
        range->first.bytes[bit / 8] &= ~(0x80 >> bit % 8);
        range->last.bytes[bit / 8] |= 0x80 >> bit % 8;
    }
    return true;
}

static int parse_ranges(const struct lines *lines, struct key_range ranges[], struct error *error)
{
    FOR_EACH_LINE (lines) {
        char *text = must(strndup(line_text(lines, line), line->size));
        bool is_read = parse_range(text, ranges++);
        free(text);
        if (!is_read)
            return line_refuse(lines, line, "is in a form that the oracle cannot read", error);
    }
    return 0;
}

/* Sorts them, and joins those that overlap. Returns how many are left. */
static size_t join_ranges(struct key_range ranges[], size_t count)
{
    size_t left = 0;
    qsort(ranges, count, sizeof *ranges, compare_keys);
    for (size_t i = 0; i < count; i++) {
        if (!left || compare_keys(&ranges[i].first, &ranges[left - 1].last) > 0)
            ranges[left++] = ranges[i];
        else if (compare_keys(&ranges[i].last, &ranges[left - 1].last) > 0)
            ranges[left - 1].last = ranges[i].last;
    }
    return left;
}

static bool is_listed(const struct frame *frame, const struct key_range ranges[], size_t count)
{
    struct gpucap_layers layers;
    gpucap_parse(frame->data, frame->size, LINK_TYPE_ETHERNET, &layers);
    for (unsigned layer = 0; layer < layers.ip_count; layer++) {
        const uint8_t *ip = frame->data + layers.ip[layer];
        struct key key = {.size = *ip >> 4 == 6 ? IPV6_BYTES : IPV4_BYTES};
        const uint8_t *source = ip + (key.size == IPV6_BYTES ? IPV6_SOURCE_AT : IPV4_SOURCE_AT);
        for (unsigned side = 0; side < 2; side++) {
            memcpy(key.bytes, source + side * key.size, key.size);
            if (bsearch(&key, ranges, count, sizeof *ranges, compare_with_range))
                return true;
        }
    }
    return false;
}

int address_search(const struct paths *paths, bool wants_listed, const struct frame_set *frame_set,
                   bool kept[], struct error *error)
{
    struct lines lines = {0};
    int result = lines_read(&lines, paths, LIST_ADDRESSES, error);
    struct key_range *ranges = allocate(((size_t)lines.count + 1) * sizeof *ranges);
    if (result == 0 && (result = parse_ranges(&lines, ranges, error)) == 0) {
        size_t count = join_ranges(ranges, lines.count);
        for (size_t i = 0; i < frame_set->count; i++)
            kept[i] = kept[i] && is_listed(&frame_set->frames[i], ranges, count) == wants_listed;
    }
    free(ranges);
    lines_clear(&lines);
    return result;
}
