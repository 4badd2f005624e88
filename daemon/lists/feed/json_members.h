/* The members of a feed's JSON objects, as texts. */
#pragma once

#include <stdio.h>

#include <jansson.h>

#include "lists/text.h"

#define NUMBER_BYTES 32

/* Empty unless the member is a string. */
static inline const char *text_at(json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/* A string, or else a number or a truth value as it would stand in a table. */
static inline struct span span_from(json_t *value, char number[NUMBER_BYTES])
{
    *number = '\0';
    if (json_is_number(value))
        snprintf(number, NUMBER_BYTES, "%.15g", json_number_value(value));
    return span_of(json_is_string(value)  ? json_string_value(value)
                   : json_is_false(value) ? "false"
                   : json_is_true(value)  ? "true"
                                          : number);
}
