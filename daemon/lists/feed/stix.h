/* STIX 2.1 indicators, and what the other objects of their file say of them. */
#pragma once

#include <jansson.h>

#include "lists/feed/feed.h"

/* Each maps an object's ID to a string. */
struct stix_notes {
    json_t *versions; /* when it was last modified */
    json_t *families; /* the ID of the malware that it indicates */
    json_t *names;    /* of malware */
};

void stix_notes_init(struct stix_notes *notes);
void stix_notes_clear(struct stix_notes *notes);

/* From each object in the value, however it is wrapped. */
void stix_take_notes(struct stix_notes *notes, json_t *value);

/* The object has a pattern. `number` is that one's line. */
int stix_add_indicator(struct feed *feed, const struct stix_notes *notes, json_t *object,
                       uint32_t number);
