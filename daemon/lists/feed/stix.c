#include "lists/feed/stix.h"

#include <stdlib.h>
#include <string.h>

#include "lists/feed/json_members.h"
#include "lists/feed/stix_pattern.h"
#include "lists/feed/validity.h"

void stix_notes_init(struct stix_notes *notes)
{
    *notes = (struct stix_notes){must(json_object()), must(json_object()), must(json_object())};
}

void stix_notes_clear(struct stix_notes *notes)
{
    json_decref(notes->versions);
    json_decref(notes->families);
    json_decref(notes->names);
}

/* For STIX's times, which are in UTC and may have a fraction of a second. */
static bool is_later(const char *one, const char *other)
{
    size_t size = strcspn(one, ".Z");
    int order = strncmp(one, other, size);
    return order ? order > 0 : strtod(one + size, NULL) > strtod(other + size, NULL);
}

static void note_object(struct stix_notes *notes, json_t *object)
{
    const char *id = text_at(object, "id");
    if (*id && is_later(text_at(object, "modified"), text_at(notes->versions, id)))
        json_object_set(notes->versions, id, json_object_get(object, "modified"));
    if (strcmp(text_at(object, "type"), "malware") == 0)
        json_object_set(notes->names, id, json_object_get(object, "name"));
    if (strcmp(text_at(object, "relationship_type"), "indicates") == 0 &&
        *text_at(object, "source_ref") &&
        span_starts(span_of(text_at(object, "target_ref")), "malware--"))
        json_object_set(notes->families, text_at(object, "source_ref"),
                        json_object_get(object, "target_ref"));
}

/* Jansson has limited the depth. */
void stix_take_notes(struct stix_notes *notes, json_t *value)
{
    size_t i;
    const char *key;
    json_t *item;
    if (*text_at(value, "type"))
        note_object(notes, value);
    json_array_foreach (value, i, item)
        stix_take_notes(notes, item);
    json_object_foreach (value, key, item)
        stix_take_notes(notes, item);
}

int stix_add_indicator(struct feed *feed, const struct stix_notes *notes, json_t *object,
                       uint32_t number)
{
    const char *id = text_at(object, "id");
    const char *pattern = text_at(object, "pattern");
    const char *type = text_at(object, "pattern_type");
    const char *description = text_at(object, "description");
    struct span from = span_of(text_at(object, "valid_from"));
    struct span until = span_of(text_at(object, "valid_until"));
    int has_begun = from.size ? feed_has_begun(feed, from, number) : 1;
    int has_ended = until.size && has_begun >= 0 ? feed_has_expired(feed, until, number) : 0;
    if (has_begun < 0 || has_ended < 0)
        return -1;
    json_t *types = json_object_get(object, "indicator_types");
    const char *first_type = json_string_value(json_array_get(types, 0));
    bool is_benign = json_array_size(types) == 1 && first_type && strcmp(first_type, "benign") == 0;
    if (json_is_true(json_object_get(object, "revoked")) || is_benign ||
        is_later(text_at(notes->versions, id), text_at(object, "modified")) || !has_begun ||
        has_ended)
        return feed_add(feed, span_of(pattern), number, ENTRY_RETIRED, NULL);
    if (*type && strcasecmp(type, "stix") != 0)
        return feed_add_other(feed, span_of(type), number);
    char digits[NUMBER_BYTES];
    const char *family = text_at(notes->families, id);
    struct context context = {{
        [CONTEXT_MALWARE] = span_of(*family ? text_at(notes->names, family) : ""),
        [CONTEXT_DESCRIPTION] = span_of(*description ? description : text_at(object, "name")),
        [CONTEXT_CONFIDENCE] = span_from(json_object_get(object, "confidence"), digits),
    }};
    return stix_add_pattern(feed, pattern, number, &context);
}
