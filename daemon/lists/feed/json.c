/* Feeds in JSON: MISP's events, STIX bundles, and flat records such as Spamhaus's lines. A file may
 * have several values in a row. */
#include <stdlib.h>
#include <string.h>

#include "lists/feed/json_members.h"
#include "lists/feed/layouts.h"
#include "lists/feed/record.h"
#include "lists/feed/stix.h"

/* Jansson's tree takes up to about ten times as much. */
#define JSON_MOST_BYTES (128 * MIB)
#define JSON_DEPTH_MOST 64

/* What the objects at a place may be. */
enum place {
    PLACE_TOP,
    PLACE_MISP,
    PLACE_ATTRIBUTE,
    PLACE_STIX,
    PLACE_NONE, /* references, proposals, related events and the like */
};

struct walk {
    struct feed *feed;
    const char *at; /* in the text, after as many strings as the walk has met */
    uint32_t number;
    bool is_known;      /* it is a feed, if perhaps an empty one */
    const char *event;  /* what MISP says of the event that the walk is in */
    bool is_list;       /* the value is an array of indicators as strings */
    bool is_alone;      /* the value is the file's only one */
    struct span family; /* the malware that the event's tags name */
    struct stix_notes notes;
};

static void count_lines_to(struct walk *walk, const char *end)
{
    for (; walk->at < end; walk->at++)
        walk->number += *walk->at == '\n' || (*walk->at == '\r' && walk->at[1] != '\n');
}

/* Jansson keeps no places, but it keeps the order. */
static void pass_string(struct walk *walk)
{
    const char *end = strchr(walk->at, '"') + 1;
    while (*(end += strcspn(end, "\"\\")) == '\\')
        end += 2;
    count_lines_to(walk, end + 1);
}

static bool has_only_strings(json_t *array)
{
    size_t count = 0;
    while (json_is_string(json_array_get(array, count)))
        count++;
    return count && count == json_array_size(array);
}

/* Whether the object has a member that is one indicator. */
static bool has_single_value(json_t *object)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        const struct column *column = json_is_string(value) ? column_find(span_of(key)) : NULL;
        if (column && column->field == FIELD_VALUE)
            return true;
    }
    return false;
}

/* NULL if the member means nothing to a record. */
static const struct column *column_of(json_t *object, const char *key, json_t *value)
{
    static const struct column owner = {"domain", FIELD_VALUE, ENTRY_OTHER};
    const struct column *column = column_find(span_of(key));
    if (!column || (column->field < CONTEXT_FIELDS && json_is_boolean(value)) ||
        json_is_object(json_array_get(value, 0)))
        return NULL;
    /* Beside an indicator, an array that names no kind holds its tags. */
    if (column->field == FIELD_VALUE && !json_is_string(value) &&
        (!has_only_strings(value) || (column->kind == ENTRY_ANY && has_single_value(object))))
        return NULL;
    /* An autonomous system's domain is its owner's. */
    return column->kind == ENTRY_DOMAIN && json_object_get(object, "asn") &&
                   json_object_get(object, "rir")
               ? &owner
               : column;
}

static bool is_value(json_t *object, const char *key, json_t *value)
{
    const struct column *column = column_of(object, key, value);
    return column && column->field == FIELD_VALUE;
}

/* Whether it has an object with indicators among its members or items, or further down. */
static bool holds_records(json_t *value, unsigned depth, bool is_within)
{
    size_t i;
    const char *key;
    json_t *inner;
    if (depth > JSON_DEPTH_MOST)
        return false;
    json_array_foreach (value, i, inner)
        if (holds_records(inner, depth + 1, true))
            return true;
    json_object_foreach (value, key, inner)
        if ((is_within && is_value(value, key, inner)) || holds_records(inner, depth + 1, true))
            return true;
    return false;
}

/* An object that holds records may have arrays of its own, such as links to reports. */
static bool is_record(json_t *object, unsigned depth)
{
    const char *key;
    json_t *value;
    if (has_single_value(object))
        return true;
    json_object_foreach (object, key, value)
        if (is_value(object, key, value))
            return !holds_records(object, depth, false);
    return false;
}

/* A tag from one of MISP's galaxies of malware is like misp-galaxy:malpedia="Name". */
static struct span find_family(json_t *object)
{
    static const char *const galaxies[] = {"malpedia", "mitre-malware", "ransomware",
                                           "banker",   "botnet",        "rat",
                                           "stealer",  "backdoor",      "tool"};
    size_t i;
    json_t *tag;
    json_array_foreach (json_object_get(object, "Tag"), i, tag) {
        struct span rest = span_of(text_at(tag, "name"));
        bool is_galaxy = span_is(span_cut(&rest, ":"), "misp-galaxy");
        struct span galaxy = span_cut(&rest, "=");
        for (size_t each = 0; is_galaxy && each < COUNT_OF(galaxies); each++)
            if (span_is(galaxy, galaxies[each]))
                return span_trim(rest, "\"");
    }
    return span_of("");
}

/* What an attribute does not say itself, its event may. A search puts the event inside it. */
static void add_event_context(const struct walk *walk, json_t *attribute, struct span fields[])
{
    const char *inner = text_at(json_object_get(attribute, "Event"), "info");
    struct span own = find_family(attribute);
    own = own.size ? own : find_family(json_object_get(attribute, "Event"));
    if (!fields[CONTEXT_DESCRIPTION].size)
        fields[CONTEXT_DESCRIPTION] = span_of(*inner ? inner : walk->event);
    if (!fields[CONTEXT_MALWARE].size)
        fields[CONTEXT_MALWARE] = own.size ? own : walk->family;
}

static enum place place_within(enum place place, const char *key)
{
    if (place == PLACE_TOP && strcmp(key, "objects") == 0)
        return PLACE_STIX;
    if (place > PLACE_MISP)
        return PLACE_NONE;
    if (strcmp(key, "Attribute") == 0)
        return PLACE_ATTRIBUTE;
    if (strcmp(key, "Event") == 0 || strcmp(key, "Object") == 0 || strcmp(key, "response") == 0)
        return PLACE_MISP;
    return place == PLACE_TOP ? PLACE_TOP : PLACE_NONE;
}

/* A file's only object may be a server's complaint, or describe the feed that it holds. */
static bool is_envelope(json_t *object)
{
    const char *key;
    json_t *value;
    bool is = json_object_get(object, "error") || json_object_get(object, "message");
    json_object_foreach (object, key, value)
        is |= json_is_object(json_array_get(value, 0));
    return is;
}

static int walk_value(struct walk *walk, json_t *value, enum place place, unsigned depth);

/* A member that has an indicator, or an array of them. */
struct value_member {
    json_t *value;
    struct walk walk; /* from after its key */
};

/* The record has been added with each array's first item. Items in the same place go together. */
static int add_later_items(struct feed *feed, struct record *record, struct value_member members[])
{
    for (size_t place = 0;; place++) {
        unsigned fresh = 0;
        bool has_more = false;
        for (unsigned i = 0; i < record->value_count; i++) {
            json_t *item = json_array_get(members[i].value, place);
            if (!item)
                continue;
            has_more = true;
            pass_string(&members[i].walk);
            record->values[i].text = span_trim(span_of(json_string_value(item)), " \t");
            record->values[i].number = members[i].walk.number;
            fresh |= record->values[i].text.size ? 1u << i : 0;
        }
        if (!has_more)
            return 0;
        if (place && fresh && record_add_some(feed, record, fresh))
            return -1;
    }
}

static int walk_record(struct walk *walk, json_t *object, enum place place, unsigned depth)
{
    struct record record = {0};
    struct value_member members[RECORD_VALUES_MOST + 1] = {0};
    char numbers[FIELDS][NUMBER_BYTES];
    char *ports = NULL;
    const char *key;
    json_t *value;
    int result = 0;
    json_object_foreach (object, key, value) {
        const struct column *column = column_of(object, key, value);
        pass_string(walk);
        if (!record_wants(&record, column))
            column = NULL;
        struct span text = column ? span_from(value, numbers[column->field]) : span_of("");
        if (column && column->field == FIELD_VALUE) {
            members[record.value_count] = (struct value_member){value, *walk};
            text =
                json_is_array(value) ? span_of(json_string_value(json_array_get(value, 0))) : text;
        } else if (column && column->field == FIELD_PORT && json_is_array(value)) {
            free(ports);
            text = span_of(ports = must(json_dumps(value, JSON_COMPACT)));
        }
        record_put(&record, column, text, walk->number);
        if ((result = walk_value(walk, value, PLACE_NONE, depth + 1)))
            break;
    }
    if (place == PLACE_ATTRIBUTE)
        add_event_context(walk, object, record.fields);
    walk->is_known = true;
    if (!result &&
        (record_add(walk->feed, &record) || add_later_items(walk->feed, &record, members)))
        result = -1;
    free(ports);
    return result;
}

static int walk_object(struct walk *walk, json_t *object, enum place place, unsigned depth)
{
    const char *type = text_at(object, "type");
    /* A STIX object has an ID that starts with its type. */
    bool has_pattern = span_is(span_trim(span_of(type), " "), "indicator");
    bool is_stix = has_pattern || strcmp(type, "bundle") == 0 ||
                   (*type && span_starts(span_of(text_at(object, "id")), type));
    bool is_event = json_object_get(object, "Attribute") || json_object_get(object, "Object");
    place = place == PLACE_TOP && is_event ? PLACE_MISP : place;
    if (json_is_true(json_object_get(object, "deleted")))
        place = PLACE_NONE;
    bool is_indicator = (place == PLACE_TOP || place == PLACE_STIX) && has_pattern;
    bool may_be_record =
        place == PLACE_ATTRIBUTE ||
        (place == PLACE_TOP && !is_stix && !(walk->is_alone && !depth && is_envelope(object)));
    if (may_be_record && is_record(object, depth))
        return walk_record(walk, object, place, depth);
    if (place == PLACE_ATTRIBUTE ||
        (is_indicator && !json_is_string(json_object_get(object, "pattern"))))
        return fail_usage(walk->feed->error, "%s:%u: the entry after this has no %s",
                          walk->feed->text->path, walk->number, is_indicator ? "pattern" : "value");
    if (place == PLACE_MISP && *text_at(object, "info")) {
        walk->event = text_at(object, "info");
        walk->family = find_family(object);
    }
    /* An observable is only something that was seen. */
    if (place == PLACE_STIX && *text_at(object, "value") &&
        feed_add(walk->feed, span_of(""), walk->number, ENTRY_RETIRED, NULL))
        return -1;
    walk->is_known |= is_stix || strcmp(type, "metadata") == 0;
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        pass_string(walk);
        if (is_indicator && strcmp(key, "pattern") == 0 &&
            stix_add_indicator(walk->feed, &walk->notes, object, walk->number))
            return -1;
        if (may_be_record && is_value(object, key, value) &&
            feed_add_other(walk->feed, span_of(key), walk->number))
            return -1;
        enum place inner = is_indicator ? PLACE_NONE : place_within(place, key);
        inner = inner == PLACE_TOP && is_stix ? PLACE_NONE : inner;
        walk->is_known |= inner != PLACE_TOP && inner != PLACE_NONE &&
                          (json_is_array(value) || json_is_object(value));
        if (walk_value(walk, value, inner, depth + 1))
            return -1;
    }
    return 0;
}

static int walk_value(struct walk *walk, json_t *value, enum place place, unsigned depth)
{
    size_t i;
    json_t *item;
    if (depth > JSON_DEPTH_MOST)
        return fail_usage(walk->feed->error, "%s:%u: the JSON has more than the limit of %d levels",
                          walk->feed->text->path, walk->number, JSON_DEPTH_MOST);
    if (json_is_string(value))
        pass_string(walk);
    if (json_is_string(value) && walk->is_list && depth == 1)
        return feed_add(walk->feed, span_of(json_string_value(value)), walk->number, ENTRY_ANY,
                        NULL);
    if (json_is_object(value))
        return walk_object(walk, value, place, depth);
    json_array_foreach (value, i, item)
        if (walk_value(walk, item, place, depth + 1))
            return -1;
    return 0;
}

/* Returns a copy with the escape of FEED_NUL for each of a NUL, or NULL if there is none. Unlike
 * JSON_ALLOW_NUL, that also serves for keys, and leaves no string that C would cut short. */
static char *replace_nuls(const char *text)
{
    char *copy = strstr(text, "\\u0000") ? text_copy(text) : NULL;
    for (char *at = copy; at && (at = strchr(at, '\\')) && at[1]; at += 2) {
        if (strncmp(at, "\\u0000", strlen("\\u0000")) == 0) {
            at[2] = '2';
            at[3] = '4';
        }
    }
    return copy;
}

/* Between values there may be byte order marks and comments. */
static const char *find_value(const char *at)
{
    while (*(at += strspn(at, " \t\r\n" BYTE_ORDER_MARK)) == '#' || *at == ';')
        at += strcspn(at, "\r\n");
    return at;
}

static json_t *load_value(const char *start, const char *text_end, json_error_t *problem)
{
    return json_loadb(start, (size_t)(text_end - start),
                      JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, problem);
}

/* A later page of a TAXII server's answer may revoke what an earlier one has. */
static void take_notes(struct walk *walk, json_t *first, const char *rest, const char *text_end)
{
    json_error_t problem;
    stix_take_notes(&walk->notes, first);
    for (json_t *value; (value = load_value(rest = find_value(rest), text_end, &problem));
         rest += problem.position) {
        stix_take_notes(&walk->notes, value);
        json_decref(value);
    }
}

static int walk_values(struct walk *walk)
{
    const struct list_text *text = walk->feed->text;
    const char *text_end = walk->at + text->size;
    for (bool is_first = true;;) {
        count_lines_to(walk, find_value(walk->at));
        if (!*walk->at)
            return 0;
        const char *start = walk->at;
        json_error_t problem;
        json_t *value = load_value(start, text_end, &problem);
        if (!value) {
            count_lines_to(walk, start + MAX(problem.position - 1, 0));
            return fail_usage(walk->feed->error, "%s:%u: the JSON is malformed or cut short: %s",
                              text->path, walk->number, problem.text);
        }
        const char *end = start + problem.position;
        walk->is_alone = is_first && !end[strspn(end, " \t\r\n")];
        if (is_first && strstr(start, "\"pattern\""))
            take_notes(walk, value, end, text_end);
        is_first = false;
        walk->event = "";
        walk->family = span_of("");
        walk->is_list = json_is_string(json_array_get(value, 0));
        walk->is_known |= walk->is_list || (json_is_array(value) && !json_array_size(value));
        int result = walk_value(walk, value, PLACE_TOP, 0);
        json_decref(value);
        if (result)
            return -1;
        count_lines_to(walk, end);
    }
}

int read_json(struct feed *feed, const struct layout *layout)
{
    (void)layout;
    if (feed->text->size > JSON_MOST_BYTES)
        return fail_usage(feed->error, "%s has more than the limit of %zu bytes of JSON",
                          feed->text->path, JSON_MOST_BYTES);
    char *copy = replace_nuls(feed->text->data);
    struct walk walk = {feed, copy ? copy : feed->text->data, .number = 1};
    stix_notes_init(&walk.notes);
    int result = walk_values(&walk);
    free(copy);
    stix_notes_clear(&walk.notes);
    if (result == 0 && !walk.is_known)
        return fail_usage(feed->error,
                          "%s is JSON, but has no indicators in a layout that gpucap knows; its "
                          "download may have failed",
                          feed->text->path);
    return result;
}
