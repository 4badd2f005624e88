/* Lists that are meant for a resolver: response policy zones, and dnsmasq's. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lists/feed/layouts.h"

/* An address's labels are its prefix length and then its parts, the last first. "zz" is "::". */
static int add_rpz_address(struct feed *feed, struct span labels, uint32_t number, unsigned kind)
{
    struct span length = span_cut(&labels, ".");
    size_t dots = 0;
    for (size_t i = 0; i < labels.size; i++)
        dots += labels.at[i] == '.';
    bool is_ipv4 = dots == 3 && !strcasestr(labels.at, "zz.");
    struct bytes text;
    FILE *out = must(open_memstream(&text.data, &text.size));
    for (bool is_first = true; labels.size; is_first = false) {
        const char *dot = memrchr(labels.at, '.', labels.size);
        struct span part = span_after(labels, dot ? (size_t)(dot + 1 - labels.at) : 0);
        labels.size -= part.size + (dot != NULL);
        fputs(is_first ? "" : is_ipv4 ? "." : ":", out);
        if (span_is(part, "zz"))
            fputs(is_first && !dot ? "::" : is_first || !dot ? ":" : "", out);
        else
            fwrite(part.at, 1, part.size, out);
    }
    fprintf(out, "/%.*s", (int)length.size, length.at);
    fclose(out);
    int result = feed_add_exactly(feed, span_of(text.data), number, kind, NULL);
    free(text.data);
    return result;
}

struct zone {
    char *origin;               /* with no dot at its end */
    char *apex;                 /* the zone's own name, or NULL until that is known */
    struct line_cursor bracket; /* the line that has opened one; or zeros */
};

static struct span next_word(struct span *line)
{
    *line = span_trim(*line, " \t");
    return span_cut(line, " \t");
}

/* With no dot at its end. The caller frees it. */
static char *name_in_full(const struct zone *zone, struct span name)
{
    struct span origin = span_ends(name, ".") ? span_of("") : span_of(zone->origin);
    name.size = span_is(name, "@") ? 0 : name.size - span_ends(name, ".");
    return text_format("%.*s%s%.*s", (int)name.size, name.at, name.size && origin.size ? "." : "",
                       (int)origin.size, origin.at);
}

static int add_rpz_policy(struct feed *feed, struct span owner, struct span data, uint32_t number)
{
    /* The older way to let a name pass is to make it its own alias. */
    bool is_own = data.size == owner.size + 1 && strncasecmp(data.at, owner.at, owner.size) == 0;
    bool passes = span_starts(data, "rpz-passthru") || span_starts(data, "rpz-tcp-only") ||
                  (is_own && span_ends(data, "."));
    bool is_address = span_ends(owner, ".rpz-ip") || span_ends(owner, ".rpz-client-ip");
    if (span_ends(owner, ".rpz-nsdname") || span_ends(owner, ".rpz-nsip"))
        return feed_add(feed, owner, number, passes ? ENTRY_RETIRED : ENTRY_OTHER, NULL);
    if (!is_address)
        return feed_add_exactly(feed, owner, number, passes ? ENTRY_EXCEPTION : ENTRY_DOMAIN, NULL);
    owner.size = (size_t)((const char *)memrchr(owner.at, '.', owner.size) - owner.at);
    return add_rpz_address(feed, owner, number, passes ? ENTRY_EXCEPTION : ENTRY_ADDRESS);
}

/* The others are the zone's own, or come with its transfer. */
static bool is_policy(struct span type)
{
    static const char *const others[] = {"SOA",   "NS",         "TSIG",   "RRSIG", "NSEC",
                                         "NSEC3", "NSEC3PARAM", "DNSKEY", "ZONEMD"};
    bool is = true;
    for (size_t i = 0; i < COUNT_OF(others); i++)
        is &= !span_is(type, others[i]);
    return is;
}

/* Some publishers leave out the dot at the end of the zone's name. */
static void set_origin(struct zone *zone, struct span name)
{
    bool is_again = zone->apex && *zone->apex && span_is(name, zone->apex);
    char *origin = is_again ? text_copy(zone->apex) : name_in_full(zone, name);
    free(zone->origin);
    zone->origin = origin;
}

static int add_rpz_record(struct feed *feed, struct zone *zone, struct span line, uint32_t number)
{
    struct span rest = line;
    struct span owner = span_cut(&rest, " \t");
    struct span type;
    do
        type = next_word(&rest);
    while (type.size &&
           (span_is(type, "IN") || span_is(type, "ANY") || strchr("0123456789", *type.at)));
    struct span data = next_word(&rest);
    if (!data.size)
        return feed_refuse(feed, number, line, "is not a record, such as \"a.example CNAME .\"");
    if (!zone->apex)
        zone->apex = name_in_full(zone, span_is(type, "SOA") ? owner : span_of("@"));
    if (!owner.size || !is_policy(type))
        return 0;
    char *full = name_in_full(zone, owner);
    struct span name = span_of(full);
    size_t apex_size = strlen(zone->apex);
    if (apex_size && name.size > apex_size && span_ends(name, zone->apex) &&
        full[name.size - apex_size - 1] == '.')
        name.size -= apex_size + 1;
    int result = span_is(name, zone->apex) ? 0 : add_rpz_policy(feed, name, data, number);
    free(full);
    return result;
}

/* Returns the line without its comment, and notes its brackets. In quotes, neither means anything.
 */
static struct span scan_line(struct zone *zone, struct line_cursor cursor)
{
    struct span line = cursor.line;
    bool is_quoted = false;
    for (size_t i = 0; i < line.size; i++) {
        char byte = line.at[i];
        is_quoted ^= byte == '"';
        if (byte == '\\')
            i++;
        else if (!is_quoted && (byte == ';' || (byte == '#' && !i)))
            line.size = i;
        else if (!is_quoted && is_one_of(byte, "()"))
            zone->bracket = byte == '(' ? cursor : (struct line_cursor){0};
    }
    return line;
}

int read_rpz(struct feed *feed, const struct layout *layout)
{
    struct zone zone = {.origin = text_copy("")};
    int result = 0;
    for (struct line_cursor cursor = layout->header;
         !result && list_text_next(feed->text, &cursor);) {
        bool goes_on = zone.bracket.number;
        struct span line = scan_line(&zone, cursor);
        struct span rest = layout_bare_line(line);
        if (goes_on || !rest.size || *rest.at == '#' || span_starts(rest, "$TTL"))
            continue;
        bool is_origin = span_is(next_word(&rest), "$ORIGIN");
        if (is_origin && strlen(zone.origin) > DOMAIN_MAX_BYTES)
            result = feed_refuse(feed, cursor.number, line,
                                 "follows an origin that is longer than a domain can be");
        else if (is_origin)
            set_origin(&zone, next_word(&rest));
        else if (*line.at == '$')
            result = feed_refuse(feed, cursor.number, line,
                                 "is a directive that gpucap does not follow");
        else
            result = add_rpz_record(feed, &zone, line, cursor.number);
    }
    if (!result && zone.bracket.number)
        result = feed_refuse(feed, zone.bracket.number, zone.bracket.line,
                             "has a bracket that is never closed");
    free(zone.origin);
    free(zone.apex);
    return result;
}

/* "server" and "local" block their domains only if they name no server for them. */
static int add_dnsmasq_option(struct feed *feed, struct span line, uint32_t number)
{
    struct span rest = line;
    struct span option = span_cut(&rest, "=");
    if (!span_is(option, "address") && !span_is(option, "local") && !span_is(option, "server"))
        return span_has(line, "=") || !span_has(line, ".")
                   ? feed_add(feed, line, number, ENTRY_OTHER, NULL)
                   : feed_refuse(feed, number, line, "is not an option of dnsmasq");
    if (!span_starts(rest, "/"))
        return 0;
    const char *last = memrchr(rest.at, '/', rest.size);
    if (last == rest.at)
        return feed_refuse(feed, number, line, "has no slash after its domain");
    struct span target = span_after(rest, (size_t)(last + 1 - rest.at));
    bool passes = !span_is(option, "address") && target.size && !strchr(" \t", *target.at) &&
                  !span_is(target, "0.0.0.0") && !span_is(target, "::");
    for (struct span names = {rest.at + 1, (size_t)(last - rest.at) - 1}; names.size;)
        if (feed_add_exactly(feed, span_cut(&names, "/"), number,
                             passes ? ENTRY_EXCEPTION : ENTRY_DOMAIN, NULL))
            return -1;
    return 0;
}

int read_dnsmasq(struct feed *feed, const struct layout *layout)
{
    int result = 0;
    for (struct line_cursor cursor = layout->header;
         !result && list_text_next(feed->text, &cursor);) {
        struct span line = layout_bare_line(cursor.line);
        const char *comment = memmem(line.at, line.size, " #", 2);
        line.size = comment ? (size_t)(comment - line.at) : line.size;
        if (line.size && *line.at != '#')
            result = add_dnsmasq_option(feed, line, cursor.number);
    }
    return result;
}
