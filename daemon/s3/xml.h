/* The XML of S3's replies. */
#pragma once

#include "base/file.h"

/* Gets each element as it ends. One that has children has no text. */
typedef void xml_listener(void *context, const char *parent, const char *name, const char *text);

/* Returns whether it was well-formed. */
bool xml_read(struct bytes document, xml_listener *listener, void *context);

/* The text of the first such element, or NULL. The caller frees it. */
char *xml_find(struct bytes document, const char *parent, const char *name);
